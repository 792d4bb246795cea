// Keeps a keyboard's place when the element that has the focus is taken off the page.

/** @param {Element} element */
const labelOf = (element) => element.ariaLabel ?? element.textContent;

export function focusHeading() {
  document.querySelector("h1")?.focus({ preventScroll: true });
}

/**
 * Notes where the focus is. If that element is gone when the returned function is called, the focus goes to its
 * successor with the same label, or else to the list or card around it, or else to the page's heading.
 */
export function rememberFocus() {
  const focused = document.activeElement ?? document.body;
  const surroundings = [focused.closest(".list"), focused.closest(".card")];
  return () => {
    if (focused.isConnected) return;
    const part = surroundings.find((one) => one?.isConnected);
    if (!(part instanceof HTMLElement)) return focusHeading();
    const candidates = [...part.querySelectorAll(focused.localName)];
    const successor = candidates.find((one) => labelOf(one) === labelOf(focused));
    const target = successor instanceof HTMLElement ? successor : part;
    target.focus({ preventScroll: true });
  };
}
