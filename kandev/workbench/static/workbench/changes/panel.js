/** The review, in the task page's column and as a page of its own. */

import "./comments.js";
import { reload } from "./diff.js";
import "./discard.js";
import "./merge.js";
import "./pull_request.js";

reload();
