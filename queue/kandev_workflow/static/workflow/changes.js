/** The review, in the task page's column and as a page of its own. */

import "./comments.js";
import { reload } from "./diff.js";
import "./discarding.js";
import "./merging.js";
import "./shipping.js";

reload();
