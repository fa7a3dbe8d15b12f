/** Each lane is one tab stop, however many machines it has. The arrow keys move within a group. */
export function moveFocus(event: KeyboardEvent): void {
  const buttons = [...(event.currentTarget as Element).querySelectorAll("button")];
  const current = event.target as HTMLButtonElement;
  const index = buttons.indexOf(current);
  const inColumn = (button: HTMLButtonElement): boolean => button.offsetLeft === current.offsetLeft;
  const moves: Record<string, () => HTMLButtonElement | undefined> = {
    ArrowLeft: () => buttons[index - 1],
    ArrowRight: () => buttons[index + 1],
    ArrowUp: () => buttons.slice(0, index).findLast(inColumn),
    ArrowDown: () => buttons.slice(index + 1).find(inColumn),
    Home: () => buttons[0],
    End: () => buttons.at(-1),
  };
  const move = moves[event.key];
  if (!move || event.altKey || event.metaKey) return;
  event.preventDefault();
  move()?.focus();
}
