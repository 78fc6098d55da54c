// Describes elements, and changes the page to match. Strings become only text nodes and
// attribute values. Elements that stay keep their focus, selection and scrolling.
const svgTags = new Set(['svg', 'path', 'rect', 'line']);

// h takes a tag such as 'td.number.faint', attributes if there are any, and children.
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split('.');
  const given = rest[0]?.constructor === Object && !rest[0].isElement ? rest.shift() : {};
  const attributes = { ...given, class: [...classes, given.class].filter(Boolean).join(' ') || null };
  return { isElement: true, tag: tag || 'div', attributes, children: childrenOf(rest) };
}

function childrenOf(nested) {
  return nested.flat(Infinity).filter((c) => c != null && c !== false && c !== '').map((c) => (c.isElement ? c : String(c)));
}

const drawn = new WeakMap();

export function render(parent, ...children) {
  const old = [...parent.childNodes];
  const unclaimed = Map.groupBy(old, (node) => identity(drawn.get(node)));
  const wanted = childrenOf(children);
  const nodes = wanted.map((child) => unclaimed.get(identity(child))?.shift() ?? create(child));
  for (const node of [...unclaimed.values()].flat()) node.remove();
  nodes.forEach((node, i) => {
    const isNew = !node.parentNode;
    if (parent.childNodes[i] !== node) parent.insertBefore(node, parent.childNodes[i] ?? null);
    update(node, wanted[i]);
    if (isNew) wanted[i].attributes?.created?.(node);
  });
}

function identity(child) {
  return child?.isElement ? `${child.tag} ${child.attributes.key ?? ''}` : '';
}

function create(child) {
  if (!child.isElement) return document.createTextNode('');
  return svgTags.has(child.tag) ? document.createElementNS('http://www.w3.org/2000/svg', child.tag) : document.createElement(child.tag);
}

function update(node, child) {
  const before = drawn.get(node);
  drawn.set(node, child);
  if (!child.isElement) {
    if (before !== child) node.data = child;
    return;
  }
  for (const name of Object.keys({ ...before?.attributes, ...child.attributes })) {
    if (before?.attributes[name] !== child.attributes[name]) set(node, name, child.attributes[name]);
  }
  render(node, child.children);
}

function set(node, name, value) {
  if (name === 'key' || name === 'created') return;
  if (name.startsWith('on')) node[name] = value ?? null;
  else if (name === 'value') {
    if (node !== document.activeElement) node.value = value ?? '';
  } else if (name === 'style') {
    // The content security policy refuses the attribute.
    [...node.style].forEach((property) => node.style.removeProperty(property));
    Object.entries(value ?? {}).forEach(([property, setting]) => node.style.setProperty(property, setting));
  } else if (value == null || value === false) node.removeAttribute(name);
  else node.setAttribute(name, value === true ? '' : value);
}
