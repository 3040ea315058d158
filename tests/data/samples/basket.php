<?php

namespace Shop;

final class Basket
{
    private array $rates = [
        'food' => 0.07,
        'other' => 0.19,
    ];

    #[Pure]
    public function taxes(array $items): array
    {
        foreach ($items as $item) {
            if (!isset($this->rates[$item->kind])) {
                throw new \DomainException("{$item->kind} isn't known");
            }
        }
        return array_map(function ($item) {
            return $item->cents * $this->rates[$item->kind];
        }, $items);
    }
}
