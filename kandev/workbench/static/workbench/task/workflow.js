/** What the task page needs of the workflow while its Changes tab is closed. */

import "/static/workflow/moves.js";
import "/static/workflow/start.js";
import "../changes/undo.js";
