import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer

from fairloop.arrays import dense
from fairloop.errors import InputError
from fairloop.features.encoder import Encoder, fit_encoder
from fairloop.features.ngrams import Ngrams
from fairloop.features.prose import is_prose
from fairloop.tables.read import read_table
from tests.tickets import tickets


def fitted(rows, **options):
    table = read_table(rows)
    return fit_encoder(table, table.column_names, **{"text": None} | options)[0], table


def counted(counts, names):
    return [{name: count for name, count in zip(names, row, strict=True) if count} for row in dense(counts)]


def test_the_counts_are_those_of_scikit_learn():
    cells = [cell.replace(".", "").replace(",", "") for cell in tickets(60)["message"]] + ["", "Éléphant ÉLÉPHANT бит"]
    found = Ngrams(cells)
    ours = {
        ("word", 1, 1): (found.words.counts(), found.words),
        ("word", 2, 2): (found.pairs.counts(), found.pairs),
        ("char_wb", 3, 5): (found.words.counts() @ found.runs.counts(), found.runs),
    }
    for (analyzer, *lengths), (counts, terms) in ours.items():
        words = {"token_pattern": r"\w+"} if analyzer == "word" else {}
        theirs = CountVectorizer(analyzer=analyzer, ngram_range=tuple(lengths), **words)
        expected = counted(theirs.fit_transform(cells), theirs.get_feature_names_out())
        assert counted(counts, terms.names.to_pylist()) == expected


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Don't STOP", ["don", "'", "t", "stop"]),
        ("हिन्दी भाषा", ["हिन्दी", "भाषा"]),
        ("مرحبا بالعالم", ["مرحبا", "بالعالم"]),
        ("送料は無料", ["送", "料", "は", "無"]),
        ("cafe\u0301\0ok👍", ["café", "ok", "👍"]),
    ],
)
def test_words_in_any_script(text, words):
    assert Ngrams([text]).words.names.to_pylist() == words


ENCODER, TABLE = fitted({"message": tickets(200)["message"], "age": list(range(200))})


@settings(max_examples=25, deadline=None)
@given(st.lists(st.text() | st.sampled_from(tickets(5)["message"]), min_size=1, max_size=5))
def test_a_row_is_encoded_alike_alone_and_among_others(cells):
    table = pa.table({"message": cells, "age": [1] * len(cells)})
    together = dense(ENCODER.transform(table))
    assert np.isfinite(together).all()
    assert together.tolist() == [dense(ENCODER.transform(table.slice(row, 1)))[0].tolist() for row in range(len(cells))]


def test_many_rows_and_a_stored_encoder_give_the_same_matrix():
    many = Encoder.from_json(ENCODER.to_json()).transform(pa.concat_tables([TABLE] * 90))
    assert many.shape == (18_000, ENCODER.width)
    assert (many[-200:] != ENCODER.transform(TABLE)).nnz == 0
    assert ENCODER.text_columns == range(1, ENCODER.width - 1)


@pytest.mark.parametrize(
    ("name", "pattern", "expected"),
    [
        ("a", "The parcel came {n} days late and nobody called.", True),
        ("a", "cannot log in since update {n}", True),
        ("a", "PRINTER {w} JAMS EVERY TIME WE LOAD PAPER", True),
        ("a", "Посылка пришла на {n} дней позже срока", True),
        ("a", "荷物が{n}日遅れて届きました。とても困っています。", True),
        ("a", "Maria del Carmen {w} Lopez", False),
        ("a", "{w}, Mrs. John Bradley (Florence)", False),
        ("a", "{n} Mill Lane, Apt. 4, Old Town, Leeds LS1 4AP", False),
        ("a", "{n} rue de la Paix, 75002 Paris, France", False),
        ("a", "東京都千代田区丸の内一丁目{n}番地", False),
        ("Home address", "{n} mill lane old town leeds", False),
        ("a", "someone.{w}@a-long-domain.example.com", False),
        ("a", "https://example.com/a/b/c/d/e/f/{n}?x=y", False),
        ("a", "Married, with a spouse who serves in the armed forces {k}", False),
        ("a", "[0.{n}, 0.25, -0.125, 0.5, 0.75, 1.0, 0.1, 0.2]", False),
    ],
)
def test_prose_is_told_from_names_addresses_and_categories(name, pattern, expected):
    cells = [pattern.format(n=n, k=n % 4, w=f"Ab{chr(97 + n % 26)}{chr(97 + n // 26)}".upper()) for n in range(200)]
    assert is_prose(name, pa.chunked_array([cells])) == expected


def test_text_names_the_columns_instead():
    rows = {"message": tickets(50)["message"], "tag": [f"tag {n}" for n in range(50)]}
    encoder, _ = fitted(rows, text=["tag"])
    assert (list(encoder.texts), list(encoder.left_out)) == (["tag"], ["message"])


VECTORS = np.random.default_rng(0).normal(3, 10, (50, 8)).astype(np.float32)


@pytest.mark.parametrize(
    "cells", [VECTORS.tolist(), list(VECTORS), list(map(str, VECTORS.tolist())), [str(row) for row in VECTORS]]
)
def test_embeddings_keep_their_angles_however_they_are_written(cells):
    encoder, table = fitted(pd.DataFrame({"photo": [*cells, None]}))
    matrix, centred = encoder.transform(table), VECTORS - VECTORS.mean(axis=0)
    assert encoder.embeddings == ["photo"]
    assert matrix[:50, :8] == pytest.approx(4 * centred / np.sqrt(centred.var(axis=0).sum()), abs=1e-4)
    assert matrix[50].tolist() == [0] * 8 + [1]


def test_an_embedding_of_another_length_is_refused():
    encoder, _ = fitted({"photo": VECTORS.tolist()})
    with pytest.raises(InputError, match="8 numbers in each row, but row 2 has 3"):
        encoder.transform(read_table({"photo": [[0.5] * 8, [0.5] * 3]}))
    with pytest.raises(InputError, match="must hold embeddings"):
        encoder.transform(read_table({"photo": ["a cat"]}))
