// One stored template.

import { card } from "../lib/widgets.js";
import { savedPage } from "../saved/page.js";
import { TEMPLATE } from "../saved/template-kind.js";

/** @import { Page } from "../lib/types.js" */

/** @type {Page} */
export function templatePage(visit) {
  return savedPage(TEMPLATE, visit, (template) => [card("Message", TEMPLATE.details(template))]);
}
