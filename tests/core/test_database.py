import pytest
from django.db import transaction

from kandev_execution.executors import DIRECT
from kandev_git.commands import Git

pytestmark = pytest.mark.both_databases


def test_git_inside_a_transaction_is_an_error_and_not_a_silent_rollback(transactional_db, tmp_path):
    with pytest.raises(transaction.TransactionManagementError), transaction.atomic():
        Git(str(tmp_path), DIRECT).run("--version")
