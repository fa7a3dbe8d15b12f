import type { RefObject } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";

const GLIDE = { duration: 500, easing: "cubic-bezier(0.3, 0, 0.2, 1)" };

/** After each drawing, slides every element that has moved from where one with its `data-id` was before. */
export function useGlide(container: RefObject<HTMLElement | null>, selector: string): void {
  const places = useRef(new Map<string | undefined, { left: number; top: number }>());
  useLayoutEffect(() => {
    const before = places.current;
    places.current = new Map();
    if (matchMedia("(prefers-reduced-motion: reduce)").matches) return;
    for (const element of container.current?.querySelectorAll<HTMLElement>(selector) ?? []) {
      const { offsetLeft: left, offsetTop: top, dataset } = element;
      const from = before.get(dataset.id);
      places.current.set(dataset.id, { left, top });
      if (!from || (from.left === left && from.top === top)) continue;
      element.animate({ translate: [`${from.left - left}px ${from.top - top}px`, "0 0"] }, GLIDE);
    }
  });
}
