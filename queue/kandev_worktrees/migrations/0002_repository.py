from typing import Any

import django.db.models.deletion
from django.db import migrations, models


def link_repositories(apps: Any, schema_editor: Any) -> None:
    repositories = apps.get_model("kandev_worktrees", "Repository").objects
    for name in ("Worktree", "Merge"):
        rows = apps.get_model("kandev_worktrees", name).objects.exclude(folder="")
        for pk, workspace, path in list(rows.values_list("pk", "task__workspace", "folder")):
            repository, _new = repositories.get_or_create(workspace_id=workspace, path=path)
            rows.filter(pk=pk).update(repository=repository)


def copy_paths_back(apps: Any, schema_editor: Any) -> None:
    for repository in apps.get_model("kandev_worktrees", "Repository").objects.all():
        repository.worktrees.update(folder=repository.path)
        repository.merges.update(folder=repository.path)


def link(related_name: str, **options: Any) -> Any:
    return models.ForeignKey(
        "kandev_worktrees.repository", django.db.models.deletion.PROTECT, related_name=related_name, **options
    )


class Migration(migrations.Migration):
    dependencies = [("kandev_worktrees", "0001_initial")]

    operations = [
        migrations.CreateModel(
            name="Repository",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("path", models.TextField()),
                (
                    "workspace",
                    models.ForeignKey(
                        "kandev_tasks.workspace",
                        django.db.models.deletion.SET_NULL,
                        null=True,
                        related_name="repositories",
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("workspace", "path"), name="one_repository_per_path")]
            },
        ),
        migrations.RenameField("worktree", "repository", "folder"),
        migrations.RenameField("merge", "repository", "folder"),
        migrations.AlterField("merge", "folder", models.TextField(blank=True)),
        migrations.AddField("worktree", "repository", link("worktrees", null=True)),
        migrations.AddField("merge", "repository", link("merges", null=True)),
        migrations.RunPython(link_repositories, copy_paths_back),
    ]
