"""What `kandev --help` prints. Django's own list would bury these among forty commands."""

OVERVIEW = """\
usage: kandev COMMAND [--help]

Run it
  serve        Migrate the database, then serve Kandev
  demo         Serve samples, with no account or key
  service      Install or remove the service that keeps it running
  doctor       Check git, the sandbox, the disk, agents and forges

Work with a running server
  new          Create a task
  tasks        List tasks
  send         Queue a prompt on a task

People
  adduser      Create an account
  token        Print a new API token

Recordings
  import       Import recordings
  transcribe   Print a file's words

Backups
  backup       Write a backup
  restore      Restore one into an empty data folder
  take_over    Mark the database as a restored copy
  resume       Let a copy's background work start

Several machines
  runner       Run agents
  transcriber  Transcribe recordings

Django's commands work too, such as `kandev changepassword NAME`. `kandev help --commands` lists all."""
