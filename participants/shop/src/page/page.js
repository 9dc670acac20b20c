// Everything that a server says is shown through textContent, so it stays text.

const $ = (selector, within = document) => within.querySelector(selector);
const [basket, faults, password] = ["#basket", "#faults", "#password"].map((form) => $(form));
const SWITCHES = ["decline", "timeOut", "captureLate", "down"];
const AVAILABILITY = { AVAILABLE: "In stock", IN_BASKETS: "In someone's basket", SOLD_OUT: "Sold out" };
const REFRESH_MS = 1000;

// The order that is shown, by the number after # in the address, and its events.
let shown = null;
let events = null;

// The last order that was sent and not accepted. It may have been taken, so it is sent again under its key.
let unanswered = null;

async function call(method, path, body, headers) {
  const answer = await fetch(path, { method, headers, body: JSON.stringify(body) });
  const json = await answer.json();
  if (!answer.ok) throw new Error(json.error);
  return json;
}

// For what the page can do without.
const look = (path) => call("GET", path).catch(() => null);

function say(element, text) {
  element.textContent = text ?? "";
  element.hidden = !text;
}

// Does what the user asked for, and shows why if that fails.
function on(element, type, action) {
  element.addEventListener(type, async (event) => {
    event.preventDefault();
    say($("#problem"), null);
    await action().catch((error) => say($("#problem"), error.message));
  });
}

// For a form whose every submission counts: a double click is one, and so is a press while one is under way.
function onSubmit(form, action) {
  const button = $("button", form);
  let busy = false;
  button.addEventListener("click", (event) => event.detail > 1 && event.preventDefault());
  on(form, "submit", async () => {
    if (busy) return;
    busy = true;
    await action().finally(() => (busy = false));
  });
}

function copies(template, list, fill) {
  return list.map((item) => {
    const copy = $(template).content.cloneNode(true);
    fill(copy, item);
    return copy;
  });
}

// An amount is in the currency's smallest unit.
function total({ amount, currency }) {
  const money = new Intl.NumberFormat(undefined, { style: "currency", currency, currencyDisplay: "code" });
  return money.format(amount / 10 ** money.resolvedOptions().maximumFractionDigits);
}

function showStatus(element, { status }) {
  element.textContent = status;
  element.className = `status ${status}`;
}

function showOrder(order) {
  $("#order").hidden = false;
  $("#order h2").textContent = `Order ${order.orderId}`;
  showStatus($("#order .status"), order);
  const items = order.items.map(({ qty, sku }) => `${qty} × ${sku}`).join(", ");
  $("#summary").textContent = `${items} for ${total(order)}, by the saga ${order.saga}`;
  const cancelling = order.status === "PENDING" && order.cancel === "REQUESTED" && "Cancelling…";
  const refusal = order.cancelRefusal && `The cancel was refused: ${order.cancelRefusal}`;
  say($("#reason"), [order.reason, cancelling, refusal].filter(Boolean).join("\n"));
  $("#cancel").hidden = order.status !== "PENDING" || order.cancel !== null;
}

async function showSaga() {
  const id = shown;
  const saga = id && (await look(`/page/history/${id}`));
  const message = saga?.state === "AWAITING_PASSWORD" && (await look(`/page/phone/${id}`));
  if (id !== shown) return;
  password.hidden = saga?.state !== "AWAITING_PASSWORD";
  $("#phone").textContent = message ? `The simulated phone ${message.phone} got ${message.password}` : "Password";
  const history = saga?.history ?? [];
  $("#history").replaceChildren(...copies("#moment", history, (line, { at, state, event }) => {
    $("time", line).textContent = `+${(new Date(at) - new Date(history[0].at)).toLocaleString()} ms`;
    $("b", line).textContent = state;
    $("span", line).textContent = event;
  }));
}

let listed = "";

async function showList() {
  const page = await look("/orders?limit=10");
  // Rows that are left alone keep their focus.
  if (!page || listed === JSON.stringify(page)) return;
  listed = JSON.stringify(page);
  $("#orders").replaceChildren(...copies("#row", page.orders, (row, order) => {
    Object.assign($("a", row), { href: `#${order.orderId}`, textContent: order.orderId });
    $(".customer", row).textContent = order.customerId;
    $(".saga", row).textContent = order.saga;
    $(".total", row).textContent = total(order);
    showStatus($(".status", row), order);
  }));
}

async function showStock() {
  const describe = ({ availability, onHand, held, sold }) =>
    `${AVAILABILITY[availability]}: ${onHand.toLocaleString()} on hand, ${held} held, ${sold} sold`;
  const sku = encodeURIComponent(basket.elements.sku.value.trim());
  say($("#stock"), sku && (await call("GET", `/page/stock/${sku}`).then(describe, (error) => error.message)));
}

const refresh = () => Promise.all([showSaga(), showList(), showStock()]);

function watch() {
  events?.close();
  shown = location.hash.match(/^#(\d+)$/)?.[1];
  $("#order").hidden = true;
  if (!shown) return;
  events = new EventSource(`/orders/${shown}/events`);
  events.addEventListener("order", ({ data }) => {
    showOrder(JSON.parse(data));
    refresh();
  });
  events.addEventListener("end", ({ target }) => target.close());
}

function showDelivery() {
  $("#delivery").hidden = basket.elements.saga.value !== "five-steps";
}

function showFaults(switches) {
  faults.hidden = !switches;
  if (!switches) return;
  for (const name of SWITCHES) faults.elements[name].checked = switches[name];
  faults.elements.delayMs.value = switches.delayMs;
}

async function setFaults() {
  const switches = Object.fromEntries(SWITCHES.map((name) => [name, faults.elements[name].checked]));
  showFaults(await call("PUT", "/page/faults", { ...switches, delayMs: Number(faults.elements.delayMs.value) }));
}

onSubmit(basket, async () => {
  const field = (name) => basket.elements[name].value.trim();
  const items = [{ sku: field("sku"), qty: Number(field("qty")) }];
  const order = { customerId: field("customer"), card: field("card"), saga: field("saga"), items };
  if (order.saga === "five-steps") {
    order.phone = field("phone") || undefined;
    order.shipTo = { address: field("address"), country: field("country").toUpperCase() };
  }
  const text = JSON.stringify(order);
  if (unanswered?.text !== text) unanswered = { text, key: crypto.getRandomValues(new Uint32Array(4)).join("-") };
  location.hash = (await call("POST", "/orders", order, { "Idempotency-Key": unanswered.key })).orderId;
  unanswered = null;
});
on($("#cancel"), "click", () => call("POST", `/orders/${shown}/cancel`));
onSubmit(password, async () => {
  await call("POST", `/orders/${shown}/password`, { password: password.elements.password.value });
  password.reset();
});
on(faults, "change", setFaults);
on(faults, "submit", setFaults);
basket.addEventListener("change", showDelivery);
addEventListener("hashchange", watch);

watch();
basket.elements.saga.append(...((await look("/page/sagas")) ?? []).map((name) => new Option(name)));
showDelivery();
showFaults(await look("/page/faults"));
for (;;) {
  if (!document.hidden) await refresh();
  await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
}
