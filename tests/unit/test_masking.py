"""What is taken for a secret, and what is not. The tokens are put together here, so that no scanner finds one."""

import pytest

from cudacanary import masking
from cudacanary.codec import from_json
from cudacanary.masking import learn_secrets, masked, without_arguments
from cudacanary.messages import Message

RANDOM = "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL"


@pytest.fixture(autouse=True)
def nothing_learnt(monkeypatch):
    monkeypatch.setattr(masking, "_known", set())


@pytest.mark.parametrize(
    "text",
    [
        *(f"refused {start}{{}}." for start in ("hf_", "ghp_", "github_pat_", "glpat-", "sk-ant-", "xoxb-", "AIza")),
        "postgres://me:{}@db/runs",
        "postgres://me:ab/{}@db/runs",
        '{{"api_key":"{}"}}',
        "PASSWORD = {}",
        "{{'db_pass': '{}'}}",
        "Server=db;Pwd={};",
        "https://hooks.slack.com/services/T0/B0/{}",
        "redis://:p@ss{}@db",
        "git+https://{}@example.com/repo",
        "https://conda.example.com/t/{}/channel",
        "https://example.com/model?X-Amz-Signature={}&x=1",
        "input_value={{'db_password': '{}'}}",
        'login(api_key="{}")',
        "Server=db;Password={};",
        "Authorization: Bearer {}",
        "token={}",
        "unrecognized arguments: --wandb-key {}",
        "eyJ{0}.{0}.{0}",
        "-----BEGIN RSA PRIVATE KEY-----\n{}\n-----END",
    ],
)
def test_a_secret_of_a_known_form_is_masked_once(text):
    safe = masked(text.format(RANDOM))
    assert (RANDOM[4:] in safe, "***" in safe, masked(safe)) == (False, True, safe)


@pytest.mark.parametrize(
    "text",
    [
        "KeyError: 'pad_token'",
        "Missing key: model.layers.0.self_attn.q_proj.weight",
        "generate() got max_new_tokens=512, eos_token='</s>', token=None, use_auth_token=True",
        "cannot import name 'hf_hub_download_with_all_options' from 'huggingface_hub'",
        "undefined symbol: _ZN3c104cuda9SetDeviceEi",
        "git+ssh://git@example.com/repo.git and https://download.pytorch.org/whl/cu121",
        "task-specific-fine-tuning-2024-10-01/flask-0123456789012345678901",
        "Password: required",
        "/home/me/hf_finetune_llama3_8b_lora/.venv and sk-learn-experiments-2024-final",
        "/data/ASIAN_faces_dataset_v2_train on https://pypi-mirror-internal-prod-01.corp.com:8080/a@b",
        "--eos-token <|im_end|> has no key: 'model_layers_0_input_layernorm_Scale'",
    ],
)
def test_the_usual_words_of_an_error_stay(text):
    assert masked(text) == text


def test_the_value_of_a_variable_with_a_telling_name_is_masked_even_when_it_is_cut_off():
    secrets = {"WANDB_API_KEY": "0123abcd4567", "PGPASSWORD": "it's\\mine", "db_pass": "hunter22", "MY_TOKEN": RANDOM}
    others = {"TOKENIZERS_PARALLELISM": "false", "KEYBOARD": "qwerty1", "PWD": "/usr/lib", "TOKEN_FILE": "token.txt"}
    learn_secrets(secrets | others)
    assert [masked(f"{value!r}")[1:-1] for value in secrets.values()] == ["***"] * 4
    assert [masked(value) for value in others.values()] == list(others.values())
    assert masked(f"bad {RANDOM[:12]}...") == "bad ***"


def test_a_password_that_is_a_plain_word_spoils_no_path():
    learn_secrets({"DB_PASSWORD": "ubuntu", "DB_PASS": "python3", "PW": "password", "DB": "mysql://me:S3cretPw@db"})
    assert masked("ubuntu was refused by /home/ubuntu/bin/python3") == "*** was refused by /home/ubuntu/bin/python3"
    assert masked("password=Oth3rPw is not S3cretPw") == "password=*** is not ***"


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("pytest", "pytest"),
        ("python train.py --steps 1", "python train.py ..."),
        ("python -m pytest -q", "python -m pytest ..."),
        ("accelerate launch x.py", "accelerate ..."),
    ],
)
def test_a_command_is_shown_without_its_arguments(command, shown):
    assert without_arguments(command.split()) == shown


def test_an_error_that_quotes_a_commands_secrets_is_masked():
    without_arguments(["python", "x.py", "--pw", "open-sesame", "auth=let.me.in", RANDOM, "--model", "resnet50"])
    assert masked(f"open-sesame let.me.in {RANDOM} resnet50") == "*** *** *** resnet50"


def test_a_stored_message_is_masked_when_it_is_read():
    stored = f'{{"template": "{{text}}", "arguments": [["text", "bad hf_{RANDOM}"]]}}'
    assert from_json(Message, stored).arguments == (("text", "bad hf_***"),)
