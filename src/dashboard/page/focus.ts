// An update removes or moves elements, and the browser then drops the keyboard's focus.

/** Where the focus was: the element, then each region around it. */
type Trail = HTMLElement[];

function trailOf(element: Element | null | undefined): Trail {
  if (!(element instanceof HTMLElement)) return [];
  return [element, ...trailOf(element.parentElement?.closest('[tabindex="-1"]'))];
}

const withId = (within: ParentNode, id: string | undefined): HTMLElement[] =>
  id ? [...within.querySelectorAll<HTMLElement>(`[data-id="${CSS.escape(id)}"]`)] : [];

/** Prefers the element itself, then the nearest that stands for the same machine, then the nearest region. */
function focusAlong(trail: Trail, id = trail[0]?.dataset.id): void {
  const left = trail.filter(({ isConnected }) => isConnected);
  const twins = [...left, document].flatMap((region) => withId(region, id));
  const candidates = trail[0]?.isConnected && trail[0] !== document.body ? left : [...twins, ...left];
  for (const candidate of candidates) {
    candidate.focus({ preventScroll: true });
    if (document.activeElement === candidate) return;
  }
}

export function keepFocus(): void {
  let trail: Trail = [];
  addEventListener("focusin", () => {
    trail = trailOf(document.activeElement);
  });
  addEventListener("pointerdown", () => {
    trail = [];
  });
  new MutationObserver((records) => {
    const [focused] = trail;
    if (!focused || document.activeElement !== document.body) return;
    if (records.some(({ removedNodes }) => [...removedNodes].some((node) => node.contains(focused))))
      focusAlong(trail);
  }).observe(document.body, { childList: true, subtree: true });
}

/** Call it before a panel opens, and its result once that has closed. Opened by a link, focus goes to `id`. */
export function markFocus(): (id: string) => void {
  const trail = trailOf(document.activeElement);
  return (id) => focusAlong(trail, id);
}
