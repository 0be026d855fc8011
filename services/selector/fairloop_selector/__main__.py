from fairloop.store.process import run_service


def main() -> None:
    from fairloop.store.leases import SELECTOR, Task
    from fairloop.store.runner import preload
    from fairloop.store.steps import step_handler
    from fairloop.store.worker import Pool, Worker
    from fairloop_selector.step import select_batches

    preload()
    Worker("selector", [Pool(SELECTOR)], {Task(SELECTOR): step_handler(select_batches)}).run()


if __name__ == "__main__":
    run_service("selector", main)
