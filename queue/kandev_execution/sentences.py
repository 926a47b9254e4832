"""What this app says that may be stored in a notice."""

from kandev.core.stored_text import sentence

NPX_FAILED = sentence(
    "execution.npx_failed", "npx could not install the agent. Check its command in Settings with Test."
)
SHARED_LINK = sentence(
    "execution.shared_link", "%s is a link, which a sandbox cannot protect. Move it out of the shared folder."
)
SANDBOX_HIDES_NOTHING = sentence(
    "execution.sandbox_hides_nothing", "A sandbox in %s would hide nothing. Give the workspace another folder."
)
APPARMOR_FORBIDS = sentence(
    "execution.apparmor_forbids",
    "The sandbox cannot start on the server (%(cause)s), since AppArmor forbids it. To allow it: %(cure)s",
)
SANDBOX_CANNOT_START = sentence(
    "execution.sandbox_cannot_start",
    "The sandbox cannot start on the server (%s). It needs bubblewrap 0.8 or later, and user namespaces allowed for"
    " Kandev's user.",
)
NO_BUBBLEWRAP = sentence(
    "execution.no_bubblewrap",
    "The sandbox needs Linux with bubblewrap. Install it on the server: apt install bubblewrap",
)
CANNOT_SHARE = sentence(
    "execution.cannot_share", "Cannot share %s. Give the full path of a file or folder on the server."
)
SHARE_UNDOES_SANDBOX = sentence(
    "execution.share_undoes_sandbox", "Sharing %s would undo the sandbox. Share only the files that the agent needs."
)
SHARE_READ_ONLY = sentence(
    "execution.share_read_only",
    "Programs outside the sandbox run what they find in %s, so it can only be shared read-only.",
)
UNREADABLE_SETTINGS = sentence("execution.unreadable_settings", "Cannot read %(file)s: %(cause)s. Correct that file.")
TOO_MANY_SHARES = sentence("execution.too_many_shares", "At most %d paths can be shared.")
NOT_A_HOST = sentence(
    "execution.not_a_host", "“%s” is no host. Give a name, *.domain or host:port, such as localhost:5432."
)
KANDEVS_OWN_PORT = sentence("execution.kandevs_own_port", "%s is Kandev itself, which a sandbox may not reach.")
TOO_MANY_HOSTS = sentence("execution.too_many_hosts", "At most %d hosts can be listed.")
NO_NSENTER = sentence(
    "execution.no_nsenter", "The sandbox's network needs nsenter. Install it on the server: apt install util-linux"
)
OVER_MEMORY = sentence(
    "execution.over_memory",
    "Out of memory. A program was ended, because the task took more than its %(size)d MB, counting its files in /tmp."
    " An admin can raise that limit in the workspace's settings.",
)
OVER_PROCESSES = sentence(
    "execution.over_processes",
    "Too many processes. A program was ended, because the task ran more than %(count)d processes and threads. An admin"
    " can raise that limit in the workspace's settings.",
)
OVER_SERVICE_CAP = sentence(
    "execution.over_service_cap",
    "Too many processes. A program was ended, because all tasks together ran more than %(count)d processes and threads,"
    " and this task ran most. To allow more, raise the cap on Kandev's service, such as TasksMax or ulimit -u.",
)
FILLED_DISK = sentence(
    "execution.filled_disk",
    "Out of space. A program was ended, because the task was filling the server's disk, of which %(size)d MB must stay"
    " free. Delete what it wrote, or the task.",
)
NO_NETWORK = sentence("execution.no_network", "The sandbox's network did not start. The server's log says why.")
