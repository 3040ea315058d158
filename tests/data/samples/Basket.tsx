import { useEffect, useState } from "react";

type Props = {
  owner: string;
  onPay?: (total: number) => void;
};

export function Basket({ owner, onPay }: Props) {
  const [items, setItems] = useState<Item[]>([]);
  useEffect(() => {
    fetch(`/api/baskets/${owner}`)
      .then((reply) => reply.json())
      .then(setItems);
  }, [owner]);

  return (
    <section className="basket">
      <h2>{owner}'s basket :)</h2>
      {items.length === 0 ? (
        <p>There's nothing here yet.</p>
      ) : (
        <ul>
          {items.map(({ id, name }) => (
            <li key={id}>{name}</li>
          ))}
        </ul>
      )}
      <button
        disabled={!onPay}
        onClick={() => onPay?.(items.length)}
      >
        Pay
      </button>
    </section>
  );
}
