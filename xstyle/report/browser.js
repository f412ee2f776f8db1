"use strict";
// Posts reach the page only as text nodes, never as HTML.
const { systems, posts, cases } = JSON.parse(document.getElementById("content").textContent);
const PAGE = 40, FIRST_SYSTEMS = 4, FIRST_POSTS = 2, ANY = "any check";
const form = document.getElementById("filters");
const list = document.getElementById("cases");
const more = document.getElementById("more");
let matching = [];

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children.filter((child) => child));
  return element;
}

function text(...children) {
  return Object.assign(make("p", "text", ...children), { dir: "auto" });
}

function marked(tag, words) {
  const body = words.trimStart();
  return body ? [words.slice(0, words.length - body.length), make(tag, "", body)] : [];
}

function output(rewrite) {
  return rewrite.parts.map((part) => (typeof part === "string" ? part : part[1])).join("");
}

function rewritePanel(system, rewrite) {
  const seed = system.seed === null ? "" : make("small", "", ` seed ${system.seed}`);
  const heading = make("h3", "", system.name, seed);
  if (!rewrite) return make("section", "rewrite", heading, make("p", "quiet", "No output."));
  if (rewrite.joint !== null) heading.append(make("small", "joint", `joint ${rewrite.joint.toFixed(2)}`));
  const changed = rewrite.parts.flatMap((part) =>
    typeof part === "string" ? [part] : [...marked("del", part[0]), ...marked("ins", part[1])]);
  return make("section", "rewrite", heading,
    form.elements.marks.checked ? text(...changed) : text(output(rewrite)),
    rewrite.gloss && make("p", "quiet", rewrite.gloss),
    make("p", "", ...rewrite.failed.map((name) => make("span", "chip", name))),
    rewrite.reason && make("p", "quiet", rewrite.reason));
}

function historyPanel(item) {
  if (!item.history.length) return null;
  const earlier = item.history.map((place) => text(posts[place]));
  const rest = earlier.slice(FIRST_POSTS);
  const whose = item.voice === item.author ? "" : ` of ${item.voice}`;
  return make("section", "history", make("h3", "", `history${whose}`, make("small", "", " latest first")),
    ...earlier.slice(0, FIRST_POSTS),
    rest.length && make("details", "", make("summary", "", `${rest.length} earlier`), ...rest));
}

function shownSystems() {
  return [...form.querySelectorAll("#systems input:checked")].map((box) => Number(box.value));
}

function showMore() {
  const shown = shownSystems();
  for (const item of matching.slice(list.children.length, list.children.length + PAGE)) {
    const source = make("section", "source", make("h3", "", "source"), text(item.source),
      item.gloss && make("p", "quiet", item.gloss));
    list.append(make("article", "",
      make("h2", "", make("bdi", "", item.direction), item.author && make("small", "", ` · ${item.author}`)),
      make("div", "panels given", source, historyPanel(item)),
      make("div", "panels", ...shown.map((place) => rewritePanel(systems[place], item.rewrites[place])))));
  }
  more.hidden = list.children.length >= matching.length;
}

function filter() {
  const { author, direction, check, search } = form.elements;
  const shown = shownSystems(), words = search.value.trim().toLowerCase();
  const fails = ({ failed }) => (check.value === ANY ? failed.length : failed.includes(check.value));
  matching = cases.filter((item) => {
    const rewrites = shown.map((place) => item.rewrites[place]).filter((rewrite) => rewrite);
    return (!author.value || item.author === author.value)
      && (!direction.value || item.direction === direction.value)
      && (!check.value || rewrites.some(fails))
      && (!words || [item.source, ...rewrites.map(output)].some((t) => t.toLowerCase().includes(words)));
  });
  const [some, all] = [matching, cases].map((items) => items.length.toLocaleString("en"));
  document.getElementById("count").textContent = `${some} of ${all} test cases`;
  list.replaceChildren();
  showMore();
}

function offer(name, values, ...first) {
  const sorted = [...new Set(values)].filter((value) => value).sort(new Intl.Collator("en", { numeric: true }).compare);
  for (const value of [...first, ...sorted]) form.elements[name].add(new Option(value, value));
  form.elements[name].parentElement.hidden = !sorted.length;
}

offer("author", cases.map((item) => item.author));
offer("direction", cases.map((item) => item.direction));
offer("check", cases.flatMap((item) => item.rewrites.flatMap((rewrite) => rewrite?.failed ?? [])), ANY);
systems.forEach((system, place) => {
  const box = Object.assign(make("input"), { type: "checkbox", value: place, checked: place < FIRST_SYSTEMS });
  document.getElementById("systems").append(make("label", "", box, system.name));
});
form.addEventListener("input", filter);
form.addEventListener("submit", (event) => event.preventDefault());
more.addEventListener("click", showMore);
filter();
