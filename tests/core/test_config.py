import pytest

from agentttc import ConfigError, TTCConfig, load_config
from agentttc.actions import Action
from agentttc.config import merge, preset_names
from agentttc.trigger import Keywords


@pytest.mark.parametrize("name", preset_names())
def test_every_preset_loads_and_survives_a_round_trip(name):
    config = load_config(name)
    assert TTCConfig(**config.model_dump(mode="json")) == config == TTCConfig(preset=name)


def test_own_settings_go_over_a_preset():
    assert TTCConfig(preset="fast", strategy={"alpha": 2}).strategy.prune
    assert TTCConfig(preset="fast", strategy={"name": "vote"}).strategy.name == "vote"


@pytest.mark.parametrize(
    "text",
    [
        "n: 8\nstrategy: vote\n",
        "\ufeffn: '8'\r\n\r\nstrategy: Vote\r\nengine: AUTO\r\n",
        "ttc: {n: 8, strategy: {name: vote}}",
        "agent: {step_limit: 1}\nmodel:\n  model_name: m\n  ttc: {n: 8, strategy: vote}",
    ],
)
def test_a_file_as_people_save_it(tmp_path, text):
    (tmp_path / "arm.yaml").write_text(text, newline="")
    assert load_config(tmp_path / "arm.yaml") == TTCConfig(n=8, strategy="vote")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("n: 8\napi_key: [sk-secret", "line 2 is not valid YAML"),
        ("- n", "must hold settings"),
        ("limits: {dedline: sk-secret}", "did you mean 'deadline'"),
        ("n: 100000", "less than or equal to 1024"),
        ("ttc: {n: 8}\nlog: sk-secret\nproxi: {}", "log, proxi beside `ttc`"),
        ("model: {model_name: m, ttc: {}, n: 4}", "n beside `ttc`"),
        ("model: {ttc: {}}\nttc: {n: 4}", "ttc beside `model`"),
        ("preset: quick", "choose one of baseline"),
    ],
)
def test_a_bad_file_names_its_fault_and_quotes_no_value(tmp_path, text, said):
    (tmp_path / "arm.yaml").write_text(text)
    with pytest.raises(ConfigError, match=said) as raised:
        load_config(tmp_path / "arm.yaml")
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize("keyword", ["sed -i", "cat <<", "tee ", "> /", "patch ", "EOF"])
def test_the_papers_trigger(keyword):
    def fires(command, **settings):
        return Keywords(**settings).assess([Action("bash", {"command": command})]).critical

    assert fires(f"x {keyword}y")
    assert not fires(f"x {keyword[:-1]}y")
    assert fires(keyword + "\nx" * 39, min_lines=40)
    assert not fires(keyword + "\nx" * 38, min_lines=40)


def test_a_kinds_settings_go_over_auto():
    settings = merge({"evidence": {"judge": "auto"}}, {"evidence": {"judge": {"max_tokens": 9}}})
    assert TTCConfig(**settings).evidence.switches["judge"].max_tokens == 9
