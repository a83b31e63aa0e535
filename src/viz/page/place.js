// Where the reader is in the page. It is kept in the URL's hash, so that links, reloading and going back all work.
"use strict";

/** @typedef {Record<string, string | number>} Place  Such as {view: "kernel", kernel: 3, tab: "rewrites", step: 2}. */

// Browsers complain of a page that rewrites its address many times a second.
const SETTLING_MILLISECONDS = 100;
let settling = 0;

/** @returns {Place} */
function currentPlace() {
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
}

/** @param {Place} place */
function addressOf(place) {
  return `#${new URLSearchParams(place)}`;
}

/** Notes a move that the view has already shown, without adding to the history. @param {Place} place */
function remember(place) {
  clearTimeout(settling);
  const from = location.hash;
  settling = setTimeout(() => {
    if (location.hash === from) history.replaceState(null, "", addressOf(place));
  }, SETTLING_MILLISECONDS);
}

/** The index that a part of the address names, or 0. @param {string | undefined} part @param {unknown[]} list */
function indexIn(part, list) {
  return Number(part) in list ? Number(part) : 0;
}

/**
 * Links to places that differ in one part, of which one is the current.
 * @param {Place} place @param {string} part @param {[value: string | number, label: string][]} choices
 */
function tabs(place, part, choices) {
  const link = ([value, label]) => {
    const href = addressOf({...place, [part]: value});
    return html("a", {id: `${part}-${value}`, href, "aria-current": place[part] === value}, label);
  };
  return html("nav", {class: `tabs of-${part}`, "aria-label": part}, choices.map(link));
}
