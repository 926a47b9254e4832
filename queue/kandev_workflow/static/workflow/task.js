/** What the task page needs of the workflow while its Changes tab is closed. */

import "./issues.js";
import "./moves.js";
import "./undoing.js";
