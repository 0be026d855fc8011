from fairloop.store.process import run_service


def main() -> None:
    from fairloop_trainer.app import run

    run()


if __name__ == "__main__":
    run_service("trainer", main)
