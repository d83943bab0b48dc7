"""Which files are secret, by name and by content."""

import json
from pathlib import Path

import pytest
from support.secrets import CERTIFICATE, PRIVATE_KEY, pem

from pycoded.workspace.secrets import Secrets, holds_secret, is_project, is_secret_name, secret_files_among

SECRET_NAMES = """
    .env .ENV.local .env-prod .env_old .env.bak .env~ prod.env apps/api/.env .envrc .dev.vars .npmrc .npmrc.bak
    terraform.tfstate terraform.tfstate.backup infra/prod.tfstate.1700000000.backup terraform.tfvars config/master.key
    secrets.yml secrets.prod.json credentials.json client_secret_123.apps.json .git/config .git/modules/a/config
    .aws/credentials .aws/sso/cache/1f.json .ssh/work .kube/config .docker/config.json .config/gh/hosts.yml id_rsa.old
    .ruby_coded/config.yaml tls/privkey.pem
    .config/gcloud/legacy_credentials/me/adc.json .gnupg/private-keys-v1.d/AB .cargo/credentials.toml .bash_history
"""
ORDINARY_NAMES = """
    secrets.py credentials.ts token.go token id_generator.py id_rsa.pub .env.example .env.local.sample example.env
    .env.dist env.py env bin/env key .env.d.ts cacert.pem server.crt config config.json hosts.yml .ssh/config
    .ssh/known_hosts .ssh/work.pub chart/templates/secrets.yaml secrets.example.yml docs/secrets.md .environment
    public_key.pem src/credentials/index.ts src/secrets/store.go variables.tf .github/workflows/secrets.yml
"""


@pytest.mark.parametrize("path", SECRET_NAMES.split())
def test_the_usual_credential_files_are_known_by_name(path):
    assert is_secret_name(path)
    assert is_secret_name(f"/home/me/{path}")


@pytest.mark.parametrize("path", ORDINARY_NAMES.split())
def test_ordinary_files_are_not(path):
    assert not is_secret_name(path)


@pytest.mark.parametrize(("root", "path"), [(".aws", "credentials"), (".ssh", "work"), (".kube", "config")])
def test_a_login_is_known_when_its_own_folder_is_the_root(home, root, path):
    assert Secrets(home / root).withholding()(path)


@pytest.mark.parametrize(
    "content",
    [
        PRIVATE_KEY,
        "\ufeff\n# for the deploy job\n" + PRIVATE_KEY.replace("\n", "\r\n"),
        CERTIFICATE + PRIVATE_KEY,
        pem("RSA PRIVATE KEY", headers="Proc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,00FF\n\n"),
        pem("PGP PRIVATE KEY BLOCK", headers="\n"),
        json.dumps({"type": "service_account", "private_key": PRIVATE_KEY}, indent=2),
        json.dumps({"version": 4, "terraform_version": "1.9.0", "serial": 3, "lineage": "a"}),
        "apiVersion: v1\nclusters: []\nusers:\n- user:\n    token: made-up-0123456789abcdef\n",
        "PuTTY-User-Key-File-3: ssh-ed25519\n",
    ],
)
def test_a_key_is_known_by_its_content(content):
    assert holds_secret(content.encode())


@pytest.mark.parametrize(
    "content",
    [
        "",
        CERTIFICATE,
        pem("PUBLIC KEY"),
        'HEADER = "-----BEGIN PRIVATE KEY-----"\n',
        f"package tls\n\nconst testKey = `\n{PRIVATE_KEY}`\n",
        "-----BEGIN PRIVATE KEY-----\npaste yours here\n-----END PRIVATE KEY-----\n",
        json.dumps({"private_key": "-----BEGIN PRIVATE KEY-----\n...\n"}),
    ],
)
def test_certificates_and_source_that_quotes_a_key_are_not_secret(content):
    assert not holds_secret(content.encode())


def test_the_home_and_the_folders_above_it_are_no_projects(home, tmp_path):
    (tmp_path / "link").symlink_to(home)

    assert not any(map(is_project, [home, home.parent, Path("/"), tmp_path / "link"]))
    assert is_project(home / "shop")


def test_a_folders_names_are_judged_together_as_they_are_one_by_one():
    for path in (SECRET_NAMES + ORDINARY_NAMES).split():
        folder, _, name = f"/home/me/{path}".rpartition("/")
        found = secret_files_among(f"{folder}/", [b"a.py", name.encode(), b"\xff.py"])
        assert found == ([f"{folder}/{name}"] if is_secret_name(path) else [])
