import { render } from "preact";

const view = await (await fetch("api/view")).json();
render(<pre>{JSON.stringify(view.report, null, 2)}</pre>, document.body);
