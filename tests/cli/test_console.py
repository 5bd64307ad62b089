import os
import subprocess
import sys

SCRIPT = r"""if True:
    import sys, evslomo.cli
    def app():
        print("5 µs, 2°, ü\n" * 9999)
        print("done", file=sys.stderr)
    evslomo.cli.app = app
    evslomo.cli.main()
""".encode("ascii", "backslashreplace").decode()


def test_a_console_that_has_only_ascii_gets_plain_spellings():
    env = os.environ | {"PYTHONIOENCODING": "ascii"}
    printed = subprocess.check_output([sys.executable, "-c", SCRIPT], env=env, text=True)
    assert printed.splitlines()[0] == r"5 us, 2 deg, \xfc"


def test_a_closed_pipe_does_not_stop_the_job():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([sys.executable, "-c", SCRIPT], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr.strip()) == (0, b"done")
