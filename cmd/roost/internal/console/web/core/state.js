// What the page is drawn from.
export const state = {
  viewer: null,
  census: null,
  // The view with its data, or with the error that kept it from loading.
  page: null,
  // connecting, live, flooded or down.
  link: 'connecting',
  // The last change of each object that has changed lately, newest first.
  changes: [],
  dialog: null,
  signInError: null,
  refresh() {},
  refollow() {},
};

let draw;
let due = false;

export function onRedraw(callback) {
  draw = callback;
}

export function redraw() {
  if (due) return;
  due = true;
  queueMicrotask(() => {
    due = false;
    draw();
  });
}

// counts returns the census of a kind as [state, count] pairs.
export function counts(kind) {
  return (state.census?.counts ?? []).filter((c) => c.kind === kind).map((c) => [c.state, c.count]);
}

export function count(kind, ...states) {
  return counts(kind).reduce((sum, [word, n]) => sum + (!states.length || states.includes(word) ? n : 0), 0);
}
