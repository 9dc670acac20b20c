// Fills templates and puts them on the page. A string only ever becomes a text node or an attribute's value.

/** @typedef {Node | string | number | null | undefined | false | Content[]} Content */

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {unknown} value */
const isGiven = (value) => value !== null && value !== undefined && value !== false;

/** @param {Content} content */
const flatten = (content) => [content].flat(Infinity).filter(isGiven);

/**
 * A copy of a template. In it, `data-slot="x"` takes `values.x` as content, `data-bind="href:x"` takes it as
 * an attribute, and an element with `data-if="x"` is left out without it.
 * @param {string} template
 * @param {Record<string, Content | true>} [values]
 * @returns {DocumentFragment}
 */
export function fill(template, values = {}) {
  const copy = document.importNode(byId(template).content, true);
  for (const element of copy.querySelectorAll("[data-slot], [data-bind], [data-if]")) {
    const { slot, bind, if: condition } = element.dataset;
    if (condition && !values[condition]) element.remove();
    if (slot) element.append(...flatten(values[slot]));
    for (const [attribute, name] of bind?.split(" ").map((pair) => pair.split(":")) ?? []) {
      if (isGiven(values[name])) element.setAttribute(attribute, values[name]);
    }
  }
  return copy;
}

/**
 * Makes `content` the children of `target`, changing only what differs, so that focus, a selection and open
 * `<details>` survive. Elements that come and go are told apart by `data-key`.
 * @param {Element | string} target an element, or its id
 * @param {...Content} content
 */
export function show(target, ...content) {
  const wanted = document.createDocumentFragment();
  wanted.append(...flatten(content));
  patchChildren(typeof target === "string" ? byId(target) : target, wanted);
}

/** @param {Node} node */
const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;

/** @param {Element} parent @param {Node} model */
function patchChildren(parent, model) {
  const isIndentation = (node) => node instanceof Text && /^\n\s*$/.test(node.data) && !parent.closest("pre");
  const spare = Map.groupBy(parent.childNodes, identity);
  const pairs = [...model.childNodes]
    .filter((wanted) => !isIndentation(wanted))
    .map((wanted) => [spare.get(identity(wanted))?.shift(), wanted]);
  for (const unused of [...spare.values()].flat()) unused.remove();
  let place = parent.firstChild;
  for (const [kept, wanted] of pairs) {
    if (kept) patch(kept, wanted);
    if (kept && kept === place) place = place.nextSibling;
    else parent.insertBefore(kept ?? wanted, place);
  }
}

/** @param {Node} node @param {Node} model */
function patch(node, model) {
  if (!(node instanceof Element)) {
    if (node.nodeValue !== model.nodeValue) node.nodeValue = model.nodeValue;
    return;
  }
  for (const name of new Set([...node.getAttributeNames(), ...model.getAttributeNames()])) {
    const value = model.getAttribute(name);
    if (name === "open" || value === node.getAttribute(name)) continue;
    if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  patchChildren(node, model);
}

/**
 * An SVG element.
 * @param {string} name
 * @param {Record<string, string | number>} attributes
 * @param {...Content} content
 */
export function shape(name, attributes, ...content) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [attribute, value] of Object.entries(attributes)) element.setAttribute(attribute, String(value));
  element.append(...flatten(content));
  return element;
}
