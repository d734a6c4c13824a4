// Filters the failures. Only a page of them is ever in the document, and always as text.
const byId = (id) => document.getElementById(id);
const form = byId("filters");
const list = byId("listed");
const PAGE = Number(list.dataset.page);
const CHOICES = ["status", "op", "dtype", "mode"];
let failures;
let found;

function load() {
  return JSON.parse(byId("data").textContent).map(
    ([id, op, dtype, mode, status, message, excuse, repro]) => {
      const text = `${id} ${status} ${message} ${excuse}`.toLowerCase();
      return { id, op, dtype, mode, status, message, excuse, repro, text };
    },
  );
}

function row(failure) {
  const node = byId("row").content.cloneNode(true);
  const part = (selector) => node.querySelector(selector);
  part(".tag").classList.add(failure.status);
  part(".tag").textContent = failure.status;
  part("code").textContent = failure.id;
  part(".headline").textContent = failure.message.split("\n", 1)[0];
  part(".excuse").textContent = failure.excuse;
  part("pre").textContent = failure.message;
  if (failure.repro) part("a").setAttribute("href", failure.repro);
  return node;
}

function showMore() {
  found ??= failures ??= load();
  const from = list.childElementCount;
  list.append(...found.slice(from, from + PAGE).map(row));
  const [shown, matching, all] = [list.childElementCount, found.length, failures.length];
  byId("count").textContent =
    `Showing ${shown} of ${matching}${matching === all ? "" : ` that match, out of ${all}`}.`;
  byId("more").hidden = shown === matching;
}

function filter() {
  const words = form.elements.search.value.toLowerCase().split(/\s+/);
  const chosen = CHOICES.map((name) => [name, form.elements[name].value]).filter(([, v]) => v);
  failures ??= load();
  found = failures.filter(
    (failure) =>
      chosen.every(([name, value]) => failure[name] === value) &&
      words.every((word) => failure.text.includes(word)),
  );
  list.replaceChildren();
  showMore();
}

function filterByCell({ target: cell }) {
  if (!cell.matches("td.failed, td.waived")) return;
  const column = cell.closest("table").tHead.rows[1].cells[cell.cellIndex];
  form.reset();
  form.elements.op.value = cell.parentElement.cells[0].textContent;
  form.elements.dtype.value = column.dataset.dtype;
  form.elements.mode.value = column.dataset.mode;
  filter();
  byId("failures").scrollIntoView();
}

form.hidden = false;
form.addEventListener("input", filter);
form.addEventListener("submit", (event) => event.preventDefault());
byId("more").hidden = list.childElementCount === Number(list.dataset.total);
byId("more").addEventListener("click", showMore);
for (const id of ["grid", "grid-optional"]) byId(id)?.addEventListener("click", filterByCell);
