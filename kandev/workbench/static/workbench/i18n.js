/** Django's script catalog, which the frame loads, as a module. */

const { django } = /** @type {any} */ (window);

/** @type {(text: string) => string} */
export const gettext = django.gettext;

/** @type {(one: string, many: string, count: number) => string} */
export const ngettext = django.ngettext;

/**
 * Fill in each `%(name)s`.
 * @param {string} text
 * @param {Record<string, string | number>} values
 * @returns {string}
 */
export const format = (text, values) => django.interpolate(text, values, true);
