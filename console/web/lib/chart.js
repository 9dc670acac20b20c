// A line chart over time, whose values are read with the pointer or the arrow keys.

import { fill, shape, show } from "./dom.js";
import { clock } from "./format.js";

/** @typedef {{field: string, name: string, tone: import("./parts.js").Tone}} Series */
/** @typedef {{at: string} & Record<string, number | null>} Sample */

const HEIGHT = 190;
const [TOP, RIGHT, BOTTOM, LEFT] = [10, 12, 24, 58];
const TIME_STEPS_MS = [5, 15, 30, 60, 120, 300, 600, 900, 1800].map((seconds) => seconds * 1000);

/** Round values from 0 to at least `most`. @param {number} most */
function valueTicks(most) {
  const power = 10 ** Math.floor(Math.log10(most / 4));
  const step = [1, 2, 5, 10].map((times) => times * power).find((step) => step * 4 >= most);
  return Array.from({ length: Math.ceil(most / step) + 1 }, (_, index) => index * step);
}

/** @param {number} from @param {number} to @param {number} most */
function timeTicks(from, to, most) {
  const step = TIME_STEPS_MS.find((step) => (to - from) / step <= most) ?? TIME_STEPS_MS.at(-1);
  const ticks = [];
  for (let at = Math.ceil(from / step) * step; at <= to; at += step)
    ticks.push([at, clock(at).slice(0, step < 60_000 ? 8 : 5)]);
  return ticks;
}

export class Chart {
  /** @type {Sample[]} */
  #samples = [];
  /** The time that is being read. @type {number | null} */
  #chosen = null;
  #plot;
  #legend;
  #series;
  #format;

  /** @param {HTMLElement} figure @param {Series[]} series @param {(value: number) => string} format */
  constructor(figure, series, format) {
    const plot = (this.#plot = figure.querySelector(".plot"));
    this.#legend = figure.querySelector(".legend");
    this.#series = series;
    this.#format = format;
    plot.addEventListener("pointermove", ({ clientX }) => {
      const { from, to, width } = this.#extent();
      this.#choose(
        from + ((clientX - plot.getBoundingClientRect().left - LEFT) / (width - LEFT - RIGHT)) * (to - from),
      );
    });
    plot.addEventListener("keydown", ({ key }) => {
      const by = { ArrowLeft: -1, ArrowRight: 1 }[key];
      const next = by && this.#samples[this.#samples.indexOf(this.#current()) + by];
      if (next) this.#choose(Date.parse(next.at));
    });
    for (const leaving of ["pointerleave", "blur"]) plot.addEventListener(leaving, () => this.#choose(null));
    addEventListener("resize", () => this.#draw());
  }

  /** @param {Sample[]} samples oldest first */
  update(samples) {
    this.#samples = samples;
    this.#draw();
  }

  /** @param {number | null} at */
  #choose(at) {
    this.#chosen = at;
    this.#draw();
  }

  /** The sample that is being read, or else the latest. */
  #current() {
    if (this.#chosen === null) return this.#samples.at(-1);
    const distance = (sample) => Math.abs(Date.parse(sample.at) - this.#chosen);
    return this.#samples.reduce(
      (best, sample) => (distance(sample) < distance(best) ? sample : best),
      this.#samples[0],
    );
  }

  /** It spans a minute at least. */
  #extent() {
    const [first, to] = [0, -1].map((index) => Date.parse(this.#samples.at(index)?.at) || Date.now());
    return { from: Math.min(first, to - 60_000), to, width: this.#plot.clientWidth };
  }

  #draw() {
    const { from, to, width } = this.#extent();
    const most = Math.max(
      0,
      ...this.#series.flatMap(({ field }) => this.#samples.map((sample) => sample[field] ?? 0)),
    );
    const ticks = valueTicks(most || 4);
    const x = (at) => LEFT + ((new Date(at) - from) / (to - from)) * (width - LEFT - RIGHT);
    const y = (value) => HEIGHT - BOTTOM - (value / ticks.at(-1)) * (HEIGHT - TOP - BOTTOM);
    const current = this.#current();
    const times = timeTicks(from, to, width / 100).filter(([at]) => x(at) < width - 26);
    const picture = shape(
      "svg",
      { width, height: HEIGHT, "aria-hidden": "true" },
      ticks.map((value) => [
        shape("path", { class: "grid", d: `M${LEFT} ${y(value)}H${width - RIGHT}` }),
        shape("text", { class: "value", x: LEFT - 8, y: y(value) + 4 }, most > 0 && this.#format(value)),
      ]),
      times.map(([at, text]) => shape("text", { x: x(at), y: HEIGHT - 5 }, text)),
      most > 0 && this.#series.map((series) => this.#line(series, x, y)).reverse(),
      most === 0 &&
        shape("text", { class: "idle", x: (LEFT + width) / 2, y: y(2.5) + 4 }, this.#plot.dataset.idle),
      this.#chosen !== null && current && this.#cursor(current, x, y),
    );
    show(this.#plot, picture);
    const entries = this.#series.map(({ field, name, tone }) => {
      const value = current?.[field] ?? null;
      return fill("legend-entry", { name, tone, value: value === null ? "–" : this.#format(value) });
    });
    show(this.#legend, entries, current && fill("legend-time", { time: `${clock(current.at)} UTC` }));
  }

  /** A sample without a value leaves a gap, and one between two gaps is a dot. */
  #line({ field, tone }, x, y) {
    const has = (sample) => typeof sample?.[field] === "number";
    const moves = this.#samples.map((sample, index) => {
      if (!has(sample)) return "";
      const point = `${x(sample.at).toFixed(1)} ${y(sample[field]).toFixed(1)}`;
      return has(this.#samples[index - 1]) ? `L${point}` : `M${point}h.01`;
    });
    return shape("path", { class: "series", "data-tone": tone, d: moves.join("") });
  }

  #cursor(sample, x, y) {
    const dots = this.#series
      .filter(({ field }) => typeof sample[field] === "number")
      .map(({ field, tone }) =>
        shape("circle", { "data-tone": tone, cx: x(sample.at), cy: y(sample[field]), r: 4 }),
      );
    return shape(
      "g",
      { class: "cursor" },
      shape("path", { d: `M${x(sample.at)} ${TOP}V${HEIGHT - BOTTOM}` }),
      dots,
    );
  }
}
