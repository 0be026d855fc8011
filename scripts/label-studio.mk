LABEL_STUDIO := .tools/label-studio

.PHONY: test-label-studio record-label-studio

# Whole campaigns against a real Label Studio on loopback.
test-label-studio: setup $(LABEL_STUDIO)/installed
	$(BIN)/pytest tests/processes/vendors/real_label_studio.py tests/processes/vendors/files/real_label_studio_files.py

# Rewrites the exchanges that `make test` replays.
record-label-studio: setup $(LABEL_STUDIO)/installed
	FAIRLOOP_RECORD=1 $(BIN)/pytest tests/processes/vendors/real_label_studio.py::test_a_story

$(LABEL_STUDIO)/installed:
	$(PYTHON) -m venv $(LABEL_STUDIO)
	$(LABEL_STUDIO)/bin/pip install --quiet --no-compile label-studio==1.23.2
	touch $@
