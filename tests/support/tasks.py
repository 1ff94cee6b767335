"""Task folders for tests."""

from engine import RunSpec

CHECK_ANSWER = """
if [ "$(cat answer.txt)" = 42 ]; then echo 1; else echo 0; fi > "$LOGS_DIR/verifier/reward.txt"
"""
SOLVE = "echo 42 > answer.txt"


class TaskFolders:
    def __init__(self, root):
        self.root = root

    def add(self, name="answer", *, toml="", test=CHECK_ANSWER, solve=SOLVE, files=None):
        """A task that is passed by writing 42 to answer.txt. Content of None leaves a file out."""
        contents = {
            "task.toml": toml,
            "instruction.md": f"Write 42 to answer.txt. ({name})",
            "tests/test.sh": test,
            "solution/solve.sh": solve,
            **(files or {}),
        }
        for relative, content in contents.items():
            if content is not None:
                path = self.root / name / relative
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content.encode() if isinstance(content, str) else content)
        return self.root / name

    def spec(self, model=None, **options):
        """A run of every task: by the built-in agent if given a model server, else the oracle."""
        agent = {"model": "local/m", "base_url": model.url} if model else {"agent": "oracle"}
        options.setdefault("reflection", False)
        return RunSpec(**{"source": str(self.root), "sandbox": "process", **agent, **options})
