// A small plot of two lines over the last while.

import { element, show } from "./dom.js";

const SVG = "http://www.w3.org/2000/svg";
const CLASSES = ["first", "second"];
export const WINDOW_S = 60;

/** @typedef {{ age: number, values: (number | undefined)[] }} Point `age` is in seconds. */

/**
 * @param {HTMLElement} figure
 * @param {string} title
 * @param {[string, string]} names
 * @param {(value: number) => string} format
 * @returns {(points: Point[]) => void} Draws these, oldest first.
 */
export function plot(figure, title, names, format) {
  const svg = document.createElementNS(SVG, "svg");
  svg.setAttribute("viewBox", `${-WINDOW_S} -100 ${WINDOW_S} 100`);
  svg.setAttribute("preserveAspectRatio", "none");
  svg.ariaHidden = "true";
  const lines = CLASSES.map((name) => {
    const path = svg.appendChild(document.createElementNS(SVG, "path"));
    path.classList.add(name);
    return { path, legend: element("span", name) };
  });
  const scale = element("small", "");
  const caption = element(
    "figcaption",
    "",
    element("span", "", title),
    ...lines.map((it) => it.legend),
  );
  figure.append(caption, scale, svg);

  return (points) => {
    const top = roundUp(
      Math.max(0, ...points.flatMap((it) => it.values.map((value) => value ?? 0))),
    );
    show(scale, top ? format(top) : "None in the last minute");
    lines.forEach(({ path, legend }, line) => {
      const values = points.map((it) => it.values[line]);
      // A line breaks where there was nothing to measure. `h0` makes a dot of a point on its own.
      const steps = values.map((value, index) => {
        if (value === undefined) return "";
        const at = `${-points[index].age} ${top ? (-100 * value) / top : 0}`;
        return values[index - 1] === undefined ? `M${at}h0` : `L${at}`;
      });
      path.setAttribute("d", steps.join(""));
      const last = values.at(-1);
      show(legend, `${names[line]} ${last === undefined ? "–" : format(last)}`);
    });
  };
}

/**
 * The next of 1, 2, 5, 10 and so on, which keeps the scale from changing with every point.
 * @param {number} value
 */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return [1, 2, 5, 10].map((step) => step * power).find((it) => it >= value) ?? 0;
}
