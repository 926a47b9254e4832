/** What the task page needs of the workflow while its Changes tab is closed. */

import "./moves.js";
import "./start.js";
import "./undoing.js";
