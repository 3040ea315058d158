// What survives a reload. It stays in this browser, and the page works without it.

/** A stored value of another type than `fallback` is ignored. */
export function recall(name, fallback, place = "localStorage") {
  try {
    const value = JSON.parse(window[place].getItem(`geex.${name}`));
    return value?.constructor === fallback.constructor ? value : fallback;
  } catch {
    return fallback;
  }
}

export function remember(name, value, place = "localStorage") {
  try {
    window[place].setItem(`geex.${name}`, JSON.stringify(value));
  } catch {
    // Storage is full, or turned off.
  }
}
