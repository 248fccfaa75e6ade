"""What docker-compose.yml promises. test_cluster.py runs its commands."""

from lacuna.cli.processes import GRACE_SECONDS
from lacuna.settings import Settings
from tests.operations.cluster import SERVICES


def test_only_the_api_is_published_and_no_password_is_built_in():
    assert [name for name, service in SERVICES.items() if "ports" in service] == ["api"]
    for service in SERVICES.values():
        for name, value in service.get("environment", {}).items():
            assert "PASSWORD" not in name or value.startswith("${POSTGRES_PASSWORD:?")


def test_every_setting_reaches_the_containers():
    settings = {f"LACUNA_{name.upper()}" for name in Settings.model_fields} - {
        "LACUNA_HOME",
        "LACUNA_SIMULATED",
    }
    assert {"OMP_NUM_THREADS", "CUDA_VISIBLE_DEVICES", "HF_TOKEN"} <= SERVICES["api"]["environment"].keys()
    assert {name for name in SERVICES["api"]["environment"] if name.startswith("LACUNA_")} == settings


def test_docker_waits_longer_than_the_server_does():
    assert int(SERVICES["api"]["stop_grace_period"].removesuffix("s")) > GRACE_SECONDS
