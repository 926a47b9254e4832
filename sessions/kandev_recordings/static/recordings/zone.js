/** The reader's time zone, in which the pages show every time. */
export const timeZone = new Intl.DateTimeFormat().resolvedOptions().timeZone;
