// Plots two lines over the last minute.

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
 * @returns {(points: Point[]) => void} A function that draws points, given oldest first.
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
    ...lines.map((line) => line.legend),
  );
  figure.append(caption, scale, svg);

  return (points) => {
    const all = points.flatMap((point) => point.values.map((value) => value ?? 0));
    const top = roundUp(Math.max(0, ...all));
    show(scale, top ? format(top) : "None in the last minute");
    lines.forEach(({ path, legend }, line) => {
      const values = points.map((point) => point.values[line]);
      // A missing value leaves a gap in the line. `h0` draws an isolated point as a dot.
      const steps = values.map((value, index) => {
        if (value === undefined) return "";
        const at = `${-points[index].age} ${top ? (-100 * value) / top : 0}`;
        return values[index - 1] === undefined ? `M${at}h0` : `L${at}`;
      });
      path.setAttribute("d", steps.join(""));
      const last = values.findLast((value) => value !== undefined);
      show(legend, `${names[line]} ${last === undefined ? "–" : format(last)}`);
    });
  };
}

/**
 * Rounds up to 1, 2, 5, 10 and so on, so that the scale does not change with every point.
 * @param {number} value
 */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return [1, 2, 5, 10].map((step) => step * power).find((bound) => bound >= value) ?? 0;
}
