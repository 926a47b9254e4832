/** What the task page needs of the workflow while its Changes tab is closed. */

import "../workflow/moves.js";
import "../workflow/start.js";
import "../changes/undo.js";
