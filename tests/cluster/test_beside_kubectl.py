"""With each field of a kubeconfig, the server sees the same from gitsync as from kubectl, or both refuse."""

import base64
import json

import pytest
import yaml

from tests.cluster.recording import REFUSED, Certificate, id_token
from tests.support.identities import EXEC_API, exec_credential, exec_user, python_plugin
from tests.support.manifests import encoded

# Its token holds everything that it was given.
ECHO = """
import base64, json, os, sys
info = json.loads(os.environ["KUBERNETES_EXEC_INFO"])
given = json.dumps([info, sys.argv[1:], os.environ.get("GIVEN"), os.getcwd()], sort_keys=True)
print(json.dumps(info | {"status": {"token": base64.b64encode(given.encode()).decode()}}))
"""
USUAL = {"authorization": "Bearer usual"}
DIRECT = {"proxy": None}


def basic(login):
    return {"authorization": f"Basic {base64.b64encode(login.encode()).decode()}"}


@pytest.fixture
def agree(bench, subtests):
    def check(name, expected, *configs, **variables):
        """`expected` is REFUSED, or part of what arrives."""
        with subtests.test(name), pytest.MonkeyPatch.context() as patch:
            bench.use(*configs)
            for variable, value in variables.items():
                patch.setenv(variable, value)
            theirs, ours = bench.kubectl(), bench.gitsync()
            assert ours == theirs, bench.last_refusal
            assert theirs == (expected if REFUSED in (expected, theirs) else theirs | expected)
            assert "hunter2" not in bench.last_refusal

    return check


def test_a_proxy_and_its_login(bench, agree):
    def through(proxy):
        return bench.config(None, {"server": "https://api.test:6443", "proxy-url": proxy})

    address, login = bench.proxy.address, "m%40e:hunter2%20%3A%C3%A9"
    for scheme, method, at in (
        ("http", "CONNECT", address),
        ("https", "CONNECT", bench.tls_proxy.address),
        ("socks5", "SOCKS5", address),
    ):
        seen = {"proxy": (method, "api.test:6443", "m@e:hunter2 :é"), "proxy login at the server": None}
        agree(scheme, USUAL | seen | {"sni": "api.test"}, through(f"{scheme}://{login}@{at}"))
    seen = {"proxy": ("CONNECT", "api.test:6443", None)}
    agree("a variable with no scheme", seen, through(""), HTTPS_PROXY=address)
    agree("loopback", DIRECT, bench.config(), HTTPS_PROXY=address)


def test_no_credential_is_sent_over_plain_http(bench, agree):
    plain, seen = {"server": bench.plain.url}, {"authorization": None}
    acting = {"impersonation": [("impersonate-user", "bob")]}
    agree("token", seen | acting, bench.config({"token": "usual", "as": "bob"}, plain))
    agree("password", seen, bench.config({"username": "me", "password": "hunter2"}, plain))
    agree("a plugin is not run", seen, bench.config(exec_user("false"), plain))


@pytest.mark.slow
def test_the_proxy_settings(bench, agree):
    address, port = bench.proxy.address, bench.server.server_port
    named = bench.config(None, {"server": "https://api.test"})
    seen = {"proxy": ("CONNECT", "api.test:443", None)}
    agree("lower case", seen, named, https_proxy=f"http://{address}/")
    agree("upper case wins", seen, named, HTTPS_PROXY=address, https_proxy=bench.closed)
    agree("empty is unset", seen, named, HTTPS_PROXY="", https_proxy=address)
    agree("a user alone", {"proxy": ("CONNECT", "api.test:443", "me:")}, named, HTTPS_PROXY=f"me@{address}")
    for scheme in ("socks5", "socks5h"):
        agree(scheme, {"proxy": ("SOCKS5", "api.test:443", None)}, named, HTTPS_PROXY=f"{scheme}://{address}")
    others = ".api.test,*.api.test,pi.test,api.test:80,api.test other.test,*test,,:443,0.0.0.0/0"
    agree("entries that do not match", seen, named, HTTPS_PROXY=address, NO_PROXY=others, no_proxy="*")
    agree("a proxy that is down", REFUSED, named, HTTPS_PROXY=f"socks5://me:hunter2@{bench.closed}")

    # The address 0.0.0.0 leads to this machine, but does not count as loopback.
    numbered = bench.config(None, {"server": f"https://0.0.0.0:{port}"})
    for entry in ("*", "a.test, *", "0.0.0.0", f"0.0.0.0:{port}", "::1, 0.0.0.1/8", "::ffff:0.0.0.0"):
        agree(f"NO_PROXY={entry}", DIRECT, numbered, HTTPS_PROXY=address, NO_PROXY=entry)
    agree("no_proxy", DIRECT, numbered, HTTPS_PROXY=address, no_proxy="0.0.0.0/8")
    seen = {"proxy": ("CONNECT", f"0.0.0.0:{port}", None)}
    agree("other addresses", seen, numbered, HTTPS_PROXY=address, NO_PROXY="10.0.0.0/8,0.0.0.0:1,::/0,.0")
    agree("other variables", DIRECT, numbered, HTTP_PROXY=address, ALL_PROXY=address)
    agree(
        "localhost", DIRECT, bench.config(None, {"server": f"https://localhost:{port}"}), HTTPS_PROXY=address
    )

    def through(proxy, **more):
        return bench.config(None, {"proxy-url": proxy} | more)

    seen = {"proxy": ("CONNECT", f"127.0.0.1:{port}", None)}
    agree("proxy-url wins", seen, through(f"http://{address}"), HTTPS_PROXY=bench.closed, NO_PROXY="*")
    renamed = through(f"http://{address}", **{"tls-server-name": "other.test"})
    agree("with another name", seen | {"sni": "other.test"}, renamed)
    for wrong in (address, f"ftp://me:hunter2@{address}", f"socks4://{address}", "http://me:hunter2@[::1"):
        agree(f"proxy-url {wrong.partition(':')[0]}", REFUSED, through(wrong))
    plain = bench.config(None, {"server": "http://api.test"})
    seen = {"proxy": ("GET", "api.test", "me:pw")}
    agree("HTTP_PROXY", seen, plain, HTTP_PROXY=f"me:pw@{bench.plain_proxy.address}")


@pytest.mark.slow
def test_the_fields_of_a_cluster(bench, agree):
    def cluster(fields):
        return bench.config(None, fields)

    def trusting(pem):
        return cluster({"certificate-authority": "", "certificate-authority-data": encoded(pem)})

    url, stranger = bench.server.url, Certificate("stranger", is_ca=True).pem
    no_ca = {"certificate-authority": ""}
    agree("a path", {"path": "/k8s/c-1/version"}, cluster({"server": f"{url}/k8s/c-1/"}))
    agree("a query", {"path": "/version"}, cluster({"server": f"{url}/?a=b#c"}))
    agree("a scheme in capitals", USUAL, cluster({"server": url.upper()}))
    agree("no scheme", {"authorization": None}, cluster(no_ca | {"server": bench.plain.url[7:]}))
    agree("another scheme", REFUSED, cluster({"server": url.replace("https", "tcp")}))
    agree("a login in the address", basic("me:p w"), cluster({"server": url.replace("//", "//me:p%20w@")}))
    agree("a name", {"sni": "localhost"}, cluster({"server": url.replace("127.0.0.1", "localhost")}))
    agree("tls-server-name", {"sni": "api.test"}, cluster({"tls-server-name": "api.test"}))
    agree("a wrong tls-server-name", REFUSED, cluster({"tls-server-name": "wrong.test"}))
    insecure = no_ca | {"insecure-skip-tls-verify": True}
    agree("insecure", {"sni": "wrong.test"}, cluster(insecure | {"tls-server-name": "wrong.test"}))
    agree("insecure, with a CA", REFUSED, cluster({"insecure-skip-tls-verify": True}))
    agree("no CA", REFUSED, cluster(no_ca))
    agree("the system's CAs", USUAL, cluster(no_ca), SSL_CERT_FILE=str(bench.ca_file))
    agree("another CA", REFUSED, trusting(stranger), SSL_CERT_FILE=str(bench.ca_file))
    agree("several CAs", USUAL, trusting(f"{stranger}# é\n{bench.root.pem}"))
    agree("an intermediate CA", USUAL, trusting(bench.authority.pem))
    agree("the server's own certificate", USUAL, trusting(bench.served.pem))
    agree("no certificate in the CA", REFUSED, trusting("text"))
    agree("a CA that is not base64", REFUSED, cluster(no_ca | {"certificate-authority-data": "a"}))
    agree("a missing CA file", REFUSED, cluster({"certificate-authority": "missing"}))
    agree("a relative CA file", USUAL, cluster({"certificate-authority": "gone/../../ca.crt"}))
    agree("a CA given twice", REFUSED, cluster({"certificate-authority-data": encoded(bench.root.pem)}))
    agree("disable-compression", USUAL, cluster({"disable-compression": True}))


@pytest.mark.slow
def test_the_fields_of_a_user(bench, agree):
    user, alice = bench.config, {"certificate": "alice"}
    data = {
        "client-certificate-data": encoded(bench.client.pem),
        "client-key-data": encoded(bench.client.key),
    }
    bench.write("0/pair.pem", bench.client.pem + bench.client.key)
    bench.write("0/token", " from-file\r\n")
    agree("tokenFile", {"authorization": "Bearer from-file"}, user({"tokenFile": "token", "token": "usual"}))
    agree("a missing tokenFile", REFUSED, user({"tokenFile": "missing"}))
    agree("a password", basic("zoë:a:b"), user({"username": "zoë", "password": "a:b"}))
    agree("a user name alone", basic("me:"), user({"username": "me"}))
    agree("a password alone", alice | {"authorization": None}, user(data | {"password": "hunter2"}))
    agree(
        "a token and a password", REFUSED, user({"token": "usual", "username": "me", "password": "hunter2"})
    )
    agree("a certificate and a token", alice | USUAL, user(data | {"token": "usual"}))
    agree("a certificate in files", alice, user({"client-certificate": "pair.pem", "client-key": "pair.pem"}))
    agree("a certificate with no key", REFUSED, user(data | {"client-key-data": ""}))
    agree("the wrong key", REFUSED, user(data | {"client-key-data": encoded(bench.root.key)}))
    agree("a key given twice", REFUSED, user(data | {"client-key": "pair.pem"}))
    agree("a key alone", {"certificate": None}, user({"token": "usual", "client-key": "pair.pem"}))
    agree("no credential", REFUSED, user({}))
    acting = {"as": "zoë", "as-uid": "7", "as-groups": ["b", "a, c"], "as-user-extra": {"a/b 1%": ["x", "z"]}}
    headers = [("extra-a/b 1%", "x"), ("extra-a/b 1%", "z"), ("group", "a, c"), ("group", "b"), ("uid", "7")]
    headers = [
        (f"impersonate-{key}", value) for key, value in [*headers, ("user", "zoë".encode().decode("latin-1"))]
    ]
    agree("impersonation", {"impersonation": headers}, user({"token": "usual"} | acting))
    agree("a UID with no user", REFUSED, user({"token": "usual", "as-uid": "7"}))

    def provider(name, config, **more):
        return user({"auth-provider": {"name": name, "config": config}} | more)

    oidc = {"idp-issuer-url": f"https://{bench.closed}", "client-id": "cli", "id-token": id_token("me", 3600)}
    agree("oidc", alice | {"authorization": f"Bearer {oidc['id-token']}"}, provider("oidc", oidc, **data))
    agree("a token beats oidc", USUAL, provider("oidc", oidc, token="usual"))
    agree("oidc with no client", REFUSED, provider("oidc", oidc | {"client-id": ""}))
    agree("oidc with no JWT", REFUSED, provider("oidc", oidc | {"id-token": "hunter2"}))
    agree("oidc that has expired", REFUSED, provider("oidc", oidc | {"id-token": id_token("me", -1)}))
    agree("oidc and exec", REFUSED, provider("oidc", oidc, **exec_user("false")))
    agree("azure", REFUSED, provider("azure", {"access-token": "hunter2"}))


@pytest.mark.slow
def test_the_fields_of_a_plugin(bench, agree):
    def printing(text, **fields):
        return bench.config(exec_user("echo", text, **fields))

    pair = {"clientCertificateData": bench.client.pem, "clientKeyData": bench.client.key}
    good, beta = exec_credential(token="usual"), f"{EXEC_API}beta1"
    agree("both", USUAL | {"certificate": "alice"}, printing(exec_credential(token="usual", **pair)))
    agree("a certificate", {"authorization": None, "certificate": "alice"}, printing(exec_credential(**pair)))
    agree("half a pair", REFUSED, printing(exec_credential(token="usual", clientKeyData=bench.client.key)))
    agree(
        "expired", USUAL, printing(exec_credential(token="usual", expirationTimestamp="2000-01-01T00:00:00Z"))
    )
    agree("YAML", USUAL, printing(yaml.safe_dump(json.loads(good))))
    agree("v1beta1", USUAL, printing(good.replace(EXEC_API, beta), apiVersion=beta, interactiveMode=""))
    agree("another version", REFUSED, printing(good, apiVersion=beta))
    agree("no version", REFUSED, printing(good, apiVersion=""))
    agree("no status", REFUSED, printing(json.dumps({"apiVersion": EXEC_API, "kind": "ExecCredential"})))
    agree("IfAvailable", USUAL, printing(good, interactiveMode="IfAvailable"))
    agree("Always", REFUSED, printing(good, interactiveMode="Always"))
    agree("an unknown mode", REFUSED, printing(good, interactiveMode="Sometimes"))
    agree("a variable with no name", REFUSED, printing(good, env=[{"value": "hunter2"}]))
    agree("it fails", REFUSED, bench.config(exec_user("sh", "-c", f"echo '{good}'; exit 1")))
    agree("a user name beats it", basic("me:"), bench.config(exec_user("false") | {"username": "me"}))
    given = python_plugin(ECHO, "", "a $HOME", env=[{"name": "GIVEN", "value": "$HOME"}])
    agree("what it is given", {}, bench.config(given), GIVEN="inherited")
    cluster = {
        "tls-server-name": "api.test",
        "proxy-url": f"http://me:pw@{bench.proxy.address}",
        "disable-compression": True,
        "extensions": [{"name": "client.authentication.k8s.io/exec", "extension": {"a": [1, "2", None]}}],
    }
    agree("provideClusterInfo", {}, bench.config(python_plugin(ECHO, provideClusterInfo=True), cluster))


@pytest.mark.slow
def test_contexts_files_and_their_merging(bench, agree):
    whole, other = (
        bench.config(),
        bench.config({"token": "other", "as": "bob"}, {"tls-server-name": "api.test"}),
    )
    only = {key: {key: whole[key]} for key in ("current-context", "contexts", "clusters", "users")}
    agree("a file for each section", USUAL, *only.values())
    agree("the first entry wins whole", USUAL | {"sni": None, "impersonation": []}, whole, other)
    agree("the first current-context", USUAL, only["current-context"], bench.config({}, name="b"), whole)
    agree("a broken file", REFUSED, whole, "users: {")
    agree(
        "a broken entry that is unused", USUAL, whole, bench.config({"as-uid": "7"}, {"server": ""}, name="b")
    )
    agree("an unknown context", REFUSED, whole | {"current-context": "b"})
    agree("an unknown cluster", REFUSED, bench.config(context={"cluster": "b"}))
    agree("an unknown user", REFUSED, bench.config(context={"user": "b"}))
    agree("two users of one name", REFUSED, whole | {"users": whole["users"] * 2})
    extended = {"extensions": [{"name": "tool", "extension": {"at": "2026-01-01"}}], "unknown": 1}
    everywhere = bench.config(extended | {"token": "usual"}, extended, extended | {"namespace": "shop"})
    agree("extensions", USUAL, everywhere | extended | {"preferences": {"colors": True}})
    text = yaml.safe_dump(whole)
    agree("a second document", USUAL, f"{text}---\n{yaml.safe_dump(other)}")
    agree("a BOM and CRLF", USUAL, "\ufeff" + text.replace("\n", "\r\n"))
    for token in ("12:30", "=", "2026-01-01"):
        agree(f"the token {token}", {"authorization": f"Bearer {token}"}, text.replace("usual", token))
    agree("a number for a token", REFUSED, text.replace("usual", "12345"))


@pytest.mark.slow
def test_gitsync_accepts_a_few_things_that_kubectl_refuses(bench, subtests):
    good, alpha = exec_credential(token="usual"), f"{EXEC_API}alpha1"
    cases = {
        "no interactiveMode": exec_user("echo", good, interactiveMode=""),
        "v1alpha1": exec_user("echo", good.replace(EXEC_API, alpha), apiVersion=alpha),
        "gcp": {"auth-provider": {"name": "gcp", "config": {"access-token": "usual"}}},
    }
    for name, user in cases.items():
        with subtests.test(name):
            bench.use(bench.config(user))
            assert (bench.kubectl(), bench.gitsync()["authorization"]) == (REFUSED, "Bearer usual")
