// The daily figures, as charts and as tables.

import { Alert } from "../lib/alert.js";
import { fill, h } from "../lib/dom.js";
import { MEASURES, dayText, lastDays, sumBy } from "../lib/figures.js";
import { CHANNELS, channelName, number, words } from "../lib/format.js";
import { readAll } from "../lib/paging.js";
import { latestOnly } from "../lib/timing.js";
import { parseName } from "../lib/typed.js";
import { card, empty, pageHeader, select, table, textInput } from "../lib/widgets.js";
import { dailyChart } from "../parts/daily-chart.js";
import { Filters } from "../parts/filters.js";

/** @import { DailyFigures, Figures, Page } from "../lib/types.js" */

const PERIODS = { month: "30 days", week: "7 days", quarter: "90 days", year: "365 days" };
/** @type {Record<string, number>} */
const DAYS = { week: 7, month: 30, quarter: 90, year: 365 };

/** @param {string} heading @param {[string, Figures][]} groups @param {(name: string) => string} labelOf */
function figuresTable(heading, groups, labelOf) {
  const columns = [heading, ...MEASURES.map((measure) => `#${words(measure)}`)];
  const rows = groups.map(([name, figures]) => [
    h("strong", { class: "value" }, labelOf(name)),
    ...MEASURES.map((measure) => number(figures[measure])),
  ]);
  return h("div", { class: "list totals" }, table(columns, rows));
}

/** @param {Map<string, Figures>} groups */
const largestFirst = (groups) => [...groups].sort(([, one], [, other]) => other.success - one.success);

/** @param {DailyFigures[]} items @param {string[]} days */
function report(items, days) {
  if (items.length === 0) {
    const nothing = empty("No figures for these days", "A broadcast counts once it has ended.");
    return [h("section", { class: "card" }, nothing)];
  }
  const byDay = sumBy(items, "day");
  const charts = MEASURES.map((measure) => {
    const points = days.map((day) => ({ day, count: byDay.get(day)?.[measure] ?? 0 }));
    return dailyChart(measure, points);
  });
  const categories = largestFirst(sumBy(items, "category"));
  const channels = largestFirst(sumBy(items, "channel"));
  return [
    h("div", { class: "charts" }, charts),
    card("By category", figuresTable("Category", categories, (name) => name || "No category")),
    card("By channel", figuresTable("Channel", channels, channelName)),
    h("details", { class: "card" },
      h("summary", {}, "By day", h("small", {}, "The charts' numbers, newest first")),
      figuresTable("Day", [...byDay].reverse(), dayText)),
  ];
}

/** @type {Page} */
export function overviewPage({ signal }) {
  const alert = new Alert();
  const nextSignal = latestOnly(signal);
  const content = h("div", { class: "stack" });
  const filters = new Filters({
    Period: select("period", PERIODS),
    Category: textInput("category", { type: "search" }),
    Channel: select("channel", { "": "Any", ...CHANNELS }),
  }, signal);

  /** @param {DailyFigures} item */
  function isWanted(item) {
    const category = parseName(filters.values.category);
    const { channel } = filters.values;
    return (!category || item.category === category) && (!channel || item.channel === channel);
  }

  function load() {
    const latest = nextSignal();
    const days = lastDays(DAYS[filters.values.period]);
    // The figures of other filters must not stay while the service is away.
    fill(content, empty("Loading…"));
    alert.persist(latest, async () => {
      const items = await readAll("stats", { query: { since: days[0], until: days.at(-1) }, signal: latest });
      fill(content, report(items.filter(isWanted), days));
    });
  }

  filters.onApply = load;
  load();
  return [
    pageHeader("Overview", "Messages by the UTC day on which their broadcast ended. Each chart has its own scale."),
    h("section", { class: "card" }, filters.element),
    alert.element,
    content,
  ];
}
