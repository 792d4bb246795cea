// There is no cluster here. These tests render the chart, validate its manifests, and run the real binary on them.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { existsSync, readFileSync, readdirSync } from "node:fs";
import { copyFile, mkdir, writeFile } from "node:fs/promises";
import { delimiter, join } from "node:path";
import { after, test } from "node:test";
import { promisify } from "node:util";
import { reservePort } from "../../loadtest/lib/port.js";
import { Stack } from "../../loadtest/lib/stack.js";

const ROOT = join(import.meta.dirname, "../..");
const CHART = join(ROOT, "helm/fanfare");
const CASES = ["sqlite", "postgres", "new-format"];
const STOPPING_GRACE_SECONDS = 5;

/** The variables of each Secret that the cases name. Nothing connects to these stores. */
const SECRETS = {
  "fanfare-env": { FANFARE_STORE: "postgres://fanfare:password@127.0.0.1/shop" },
  "mongodb-user": { uri: "mongodb://127.0.0.1/fanfare" },
};

const run = promisify(execFile);
const read = (path) => readFileSync(join(ROOT, path), "utf8");
const captures = (text, pattern) => [...text.matchAll(pattern)].map((match) => match[1]);
const valuesFile = (name) => join(CHART, "ci", `${name}-values.yaml`);

const stack = new Stack();
after(() => stack.close());

async function outputOf(program, args, input) {
  const running = run(program, args);
  running.child.stdin.end(input);
  const { stdout } = await running;
  return stdout;
}

/** Node has no YAML parser, so this uses the one that is installed with kubernetes-validate. */
async function parseYaml(text) {
  const directory = process.env.PATH.split(delimiter).find((path) => existsSync(join(path, "kubernetes-validate")));
  assert.ok(directory, "kubernetes-validate is not on PATH");
  const script = "import json, sys, yaml; json.dump(list(yaml.safe_load_all(sys.stdin)), sys.stdout)";
  const json = await outputOf(join(directory, "python3"), ["-c", script], text);
  return JSON.parse(json).filter(Boolean);
}

/** Returns the manifests of a case as text, with `values` laid over its own. */
function template(name, values = {}) {
  const args = ["template", "push", CHART, "--values", valuesFile(name), "--values", "-"];
  return outputOf("helm", args, JSON.stringify(values));
}

async function render(name, values = {}) {
  const text = await template(name, values);
  const objects = await parseYaml(text);
  const find = (kind) => objects.find((object) => object.kind === kind);
  const deployment = find("Deployment").spec;
  const pod = deployment.template.spec;
  const settings = find("ConfigMap").data["fanfare.toml"];
  return { text, objects, find, deployment, pod, container: pod.containers[0], settings };
}

/** Does the kubelet's part: lays the container's volumes out under a directory, and collects its variables. */
async function prepare({ container, pod, settings }, secretFiles = {}) {
  const root = await stack.directory();
  const mounts = container.volumeMounts.map(({ mountPath }) => mountPath);
  const localise = (text) => mounts.reduce((result, path) => result.replaceAll(path, root + path), text);

  for (const { name, mountPath } of container.volumeMounts) {
    const directory = join(root, mountPath);
    const volume = pod.volumes.find((each) => each.name === name);
    await mkdir(directory, { recursive: true });
    if (volume.configMap) await writeFile(join(directory, "fanfare.toml"), localise(settings));
    if (!volume.secret) continue;
    await writeFile(join(directory, "api-keys"), "first-key\nsecond-key\n");
    await writeFile(join(directory, "staging-api-keys"), "staging-key\n");
    for (const [file, source] of Object.entries(secretFiles)) await copyFile(source, join(directory, file));
  }

  const env = {};
  for (const { secretRef } of container.envFrom ?? []) Object.assign(env, SECRETS[secretRef.name]);
  for (const { name, value, valueFrom } of container.env) {
    const reference = valueFrom?.secretKeyRef;
    env[name] = reference ? SECRETS[reference.name][reference.key] : localise(value);
    assert.ok(env[name], name);
  }
  return { args: container.args.map(localise), env };
}

const rendered = {};
for (const name of CASES) rendered[name] = await render(name);
const { sqlite, postgres, "new-format": newFormat } = rendered;

test("the chart lints with each of its cases", async () => {
  assert.deepEqual(readdirSync(join(CHART, "ci")).sort(), CASES.map((name) => `${name}-values.yaml`).sort());
  for (const name of CASES) {
    const { stdout } = await run("helm", ["lint", "--strict", CHART, "--values", valuesFile(name)]);
    assert.match(stdout, /1 chart\(s\) linted, 0 chart\(s\) failed/);
  }
});

test("the chart installs the version that this source builds", () => {
  const [version] = captures(read("Cargo.toml"), /^version = "(.+)"/gm);
  assert.equal(sqlite.container.image, `registry.shop.example/fanfare:${version}`);
});

test("the manifests are valid on the oldest Kubernetes that the chart allows, and on the newest", async () => {
  const withEveryOption = await render("postgres", {
    image: { digest: `sha256:${"0".repeat(64)}` },
    imagePullSecrets: [{ name: "registry" }],
    ingress: { annotations: { owner: "shop" } },
    service: { type: "LoadBalancer", annotations: { owner: "shop" } },
    serviceAccount: { name: "sender", annotations: { owner: "shop" } },
    podDisruptionBudget: { maxUnavailable: "34%" },
    spoolVolume: { persistentVolumeClaim: { claimName: "spool" } },
    deploymentAnnotations: { owner: "shop" },
    podAnnotations: { owner: "shop" },
    podLabels: { owner: "shop" },
    priorityClassName: "high",
    nodeSelector: { pool: "general" },
    tolerations: [{ key: "spot", operator: "Exists" }],
    affinity: { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [{ topologyKey: "rack" }] } },
    topologySpreadConstraints: [{ topologyKey: "zone", maxSkew: 1, whenUnsatisfiable: "DoNotSchedule" }],
    extraArgs: ["--paused"],
    extraEnv: [{ name: "RUST_LOG", value: "info" }],
    extraVolumes: [{ name: "roots", configMap: { name: "roots" } }],
    extraVolumeMounts: [{ name: "roots", mountPath: "/etc/roots" }],
    initContainers: [{ name: "wait", image: "registry.shop.example/wait:1.0" }],
  });
  const all = [...Object.values(rendered), withEveryOption];
  const file = join(await stack.directory(), "manifests.yaml");
  await writeFile(file, all.map(({ text }) => text).join("\n"));

  // The tool only warns of a kind that it does not know, so the objects that passed are counted.
  const builtIn = all.flatMap(({ objects }) => objects).filter(({ apiVersion }) => !apiVersion.includes("coreos"));
  const [oldest] = captures(read("helm/fanfare/Chart.yaml"), /^kubeVersion: ">=(\d+\.\d+)/gm);
  for (const version of [["--kubernetes-version", oldest], []]) {
    const { stdout } = await run("kubernetes-validate", ["--strict", ...version, file]);
    assert.equal(captures(stdout, /passed for resource (\S+)/g).length, builtIn.length, stdout);
  }
});

test("the rendered settings pass `fanfare check`", async () => {
  const sandbox = await stack.sandbox();
  const secretFiles = {
    "service-account.json": sandbox.settings.FANFARE_FCM__CREDENTIALS,
    "AuthKey.p8": sandbox.settings.FANFARE_APNS__KEY_FILE,
  };
  const check = ({ args, env }) => run(stack.binary, ["check", ...args.slice(1)], { env });
  for (const name of CASES) await assert.doesNotReject(check(await prepare(rendered[name], secretFiles)), name);

  const withoutCredentials = await prepare(postgres);
  await assert.rejects(check(withoutCredentials), { code: 2, stderr: /fcm\.credentials|apns\.key_file/ });
});

test("whole numbers stay whole in the settings, and each app is told about the ingress's proxies", async () => {
  assert.match(postgres.settings, /^intake\.backlog = 2000000$/m);
  assert.match(postgres.settings, /^retry\.budget = 0\.25$/m);
  assert.doesNotMatch(sqlite.settings, /proxies/);

  const apps = { direct: { public: { proxies: 0 } } };
  const { settings } = await render("postgres", { ingress: { proxies: 2 }, settings: { apps } });
  assert.deepEqual(captures(settings, /^(.*proxies.*)$/gm), [
    "apps.direct.public.proxies = 0",
    "apps.staging.public.proxies = 2",
    "public.proxies = 2",
  ]);
});

test("the schema knows every setting in docs/settings.md", () => {
  const { definitions } = JSON.parse(read("helm/fanfare/values.schema.json"));
  const resolve = (schema) => (schema?.$ref ? definitions[schema.$ref.split("/").at(-1)] : schema);
  const member = (schema, name) => resolve(schema?.properties?.[name] ?? schema?.additionalProperties);

  const firstCells = captures(read("docs/settings.md"), /^\| (`[a-z].*?) \|/gm);
  const documented = firstCells.flatMap((cell) => captures(cell, /`([\w.]+)`/g));
  assert.ok(documented.includes("send.timeout"));
  const unknown = documented.filter((key) => !key.split(".").reduce(member, definitions.settings));
  // The chart sets these two itself.
  assert.deepEqual([...new Set(unknown)].sort(), ["listen", "metrics.listen"]);
});

test("only a change to the service's own settings replaces the pods", async () => {
  const ofApps = await render("postgres", {
    ingress: { proxies: 2 },
    settings: {
      api_key_file: "/etc/fanfare/secrets/other-keys",
      fcm: { rate: 5 },
      webpush: { subject: "mailto:other@shop.example" },
      apns: { topic: "com.example.other" },
      public: { rate: 5 },
      webhooks: { backend: { url: "https://shop.example/hook" } },
      apps: { third: {} },
    },
  });
  assert.notEqual(ofApps.settings, postgres.settings);
  assert.deepEqual(ofApps.deployment.template, postgres.deployment.template);

  for (const settings of [{ retention: "90d" }, { send: { concurrency: 5 } }, { ca_file: "/roots.pem" }]) {
    const { deployment } = await render("postgres", { settings });
    assert.notDeepEqual(deployment.template.metadata, postgres.deployment.template.metadata);
  }
  assert.ok(postgres.container.volumeMounts.every(({ subPath }) => subPath === undefined));
});

test("SQLite has one node, which stops before the next starts, and a volume that outlives the release", async () => {
  assert.equal(sqlite.deployment.replicas, 1);
  assert.deepEqual(sqlite.deployment.strategy, { type: "Recreate" });
  assert.equal(sqlite.find("PodDisruptionBudget"), undefined);

  const claimOf = ({ pod }) => pod.volumes.find(({ name }) => name === "data").persistentVolumeClaim.claimName;
  const { metadata } = sqlite.find("PersistentVolumeClaim");
  assert.equal(claimOf(sqlite), metadata.name);
  assert.equal(metadata.annotations["helm.sh/resource-policy"], "keep");

  const restored = await render("sqlite", { store: { volume: { existingClaim: "restored" } } });
  assert.equal(claimOf(restored), "restored");
  assert.equal(restored.find("PersistentVolumeClaim"), undefined);
});

test("several nodes are replaced one at a time, under a disruption budget", async () => {
  assert.deepEqual(postgres.deployment.strategy.rollingUpdate, { maxUnavailable: 0, maxSurge: 1 });
  assert.deepEqual(postgres.find("PodDisruptionBudget").spec.selector, postgres.deployment.selector);
  assert.equal(postgres.find("PersistentVolumeClaim"), undefined);

  const alone = await render("postgres", { replicaCount: 1 });
  assert.equal(alone.find("PodDisruptionBudget"), undefined);
});

test("for a new format, all nodes stop first, and the migration has half an hour", async () => {
  assert.deepEqual(newFormat.deployment.strategy, { type: "Recreate" });
  const { periodSeconds, failureThreshold } = newFormat.container.startupProbe;
  const startupSeconds = periodSeconds * failureThreshold;
  assert.ok(startupSeconds >= 30 * 60);
  assert.ok(newFormat.deployment.progressDeadlineSeconds > startupSeconds);

  const afterwards = await render("new-format", { upgrade: { stopAllFirst: false } });
  assert.equal(afterwards.deployment.strategy.type, "RollingUpdate");
  assert.deepEqual(afterwards.deployment.template, newFormat.deployment.template);
});

test("the grace period outlasts the preStop hook and the drain", async () => {
  const withTimeout = (timeout) => render("sqlite", { preStopSeconds: 15, settings: { send: { timeout } } });
  const timeouts = [
    [sqlite, 10],
    [postgres, 20],
    [await withTimeout("2m"), 120],
    [await withTimeout("20500ms"), 20.5],
  ];
  for (const [{ pod, container }, timeoutSeconds] of timeouts) {
    const [, preStopSeconds] = container.lifecycle.preStop.exec.command;
    const longestStop = Number(preStopSeconds) + timeoutSeconds + STOPPING_GRACE_SECONDS;
    const margin = pod.terminationGracePeriodSeconds - longestStop;
    assert.ok(margin > 0 && margin < 10, `${margin} s with a timeout of ${timeoutSeconds} s`);
  }
});

test("the pod runs as the image's user with no privileges, and the chart makes no Secret", () => {
  const [user] = captures(read("Dockerfile"), /^USER (\d+):/gm);
  for (const { pod, container, find } of Object.values(rendered)) {
    assert.partialDeepStrictEqual(pod, {
      automountServiceAccountToken: false,
      enableServiceLinks: false,
      securityContext: { runAsNonRoot: true, runAsUser: Number(user), seccompProfile: { type: "RuntimeDefault" } },
    });
    assert.deepEqual(container.securityContext, {
      allowPrivilegeEscalation: false,
      readOnlyRootFilesystem: true,
      capabilities: { drop: ["ALL"] },
    });
    const tmpdir = container.env.find(({ name }) => name === "TMPDIR").value;
    const spool = container.volumeMounts.find(({ mountPath }) => mountPath === tmpdir);
    assert.deepEqual(pod.volumes.find(({ name }) => name === spool.name).emptyDir, {});
    assert.equal(find("Secret"), undefined);
  }
});

test("Prometheus gets our alerts, and scrapes the metrics' port under the job's name that they expect", async () => {
  const [rules] = await parseYaml(read("grafana/prometheus/alerts.yml"));
  const advice = "copy grafana/prometheus/alerts.yml to helm/fanfare/files/";
  assert.deepEqual(postgres.find("PrometheusRule").spec, rules, advice);

  const { selector, endpoints } = postgres.find("ServiceMonitor").spec;
  const wanted = Object.entries(selector.matchLabels);
  const isSelected = ({ metadata }) => wanted.every(([label, value]) => metadata.labels[label] === value);
  const services = postgres.objects.filter(({ kind }) => kind === "Service").filter(isSelected);
  assert.deepEqual(services.flatMap(({ spec }) => spec.ports.map(({ name }) => name)), [endpoints[0].port]);
  assert.deepEqual(endpoints[0].relabelings, [{ action: "replace", targetLabel: "job", replacement: "fanfare" }]);
});

test("a node runs on the pod's arguments, and the ingress leads only to its public routes", async (t) => {
  const ingress = { enabled: true, host: "push.shop.example" };
  const release = await render("sqlite", { ingress });
  const { container } = release;
  const { args, env } = await prepare(release);
  const portOf = (name) => container.ports.find((port) => port.name === name).containerPort;
  assert.equal(env.FANFARE_LISTEN, `0.0.0.0:${portOf("http")}`);
  assert.equal(env.FANFARE_METRICS__LISTEN, `0.0.0.0:${portOf("metrics")}`);

  const metricsAddress = `127.0.0.1:${await reservePort()}`;
  const onLoopback = { ...env, FANFARE_LISTEN: "127.0.0.1:0", FANFARE_METRICS__LISTEN: metricsAddress };
  const node = await stack.start(stack.binary, args, /the console is at (http:\/\/[^/]+)/, onLoopback);
  const url = node.match[1];
  const statusOf = async (address) => (await fetch(address)).status;
  const pathsOf = ({ find }) => find("Ingress").spec.rules[0].http.paths.map(({ path }) => path);

  await t.test("its probes pass, and only readiness needs the store", async () => {
    const probes = [container.startupProbe, container.livenessProbe, container.readinessProbe];
    const paths = probes.map(({ httpGet }) => httpGet.path);
    assert.deepEqual(paths, ["/healthz", "/healthz", "/readyz"]);
    for (const path of paths) assert.equal(await statusOf(url + path), 200, path);
  });

  await t.test("the ingress has the routes of devices and the kit's files, and nothing else", async () => {
    const isExposed = (path) => pathsOf(release).some((prefix) => `${path}/`.startsWith(join(prefix, "/")));
    const { paths } = await (await fetch(`${url}/openapi.json`)).json();
    assert.ok(paths["/v1/public/{app}/receipts"]);
    for (const [path, operations] of Object.entries(paths)) {
      const isProbe = ["/healthz", "/readyz"].includes(path);
      for (const [method, { security }] of Object.entries(operations)) {
        const name = `${method} ${path}`;
        const isForDevices = path.startsWith("/v1/public/");
        const needsNoKey = security?.some((scheme) => Object.keys(scheme).length === 0);
        assert.equal(isExposed(path), isForDevices, name);
        if (needsNoKey && !isProbe) assert.ok(isExposed(path), `${name} needs no key, so devices may need it`);
      }
    }
    for (const file of readdirSync(join(ROOT, "web/kit"))) {
      assert.ok(isExposed(`/kit/${file}`), file);
      assert.equal(await statusOf(`${url}/kit/${file}`), 200, file);
    }
    assert.deepEqual(["/", "/console/", "/openapi.json", "/metrics"].filter(isExposed), []);
  });

  await t.test("even an ingress for all routes cannot reach the metrics", async () => {
    const everything = await render("sqlite", { ingress: { ...ingress, routes: "all" } });
    assert.deepEqual(pathsOf(everything), ["/"]);
    assert.equal(await statusOf(`${url}/metrics`), 404);
    assert.equal(await statusOf(`http://${metricsAddress}/metrics`), 200);
  });
});

test("the values in docs/kubernetes.md make a release together", async () => {
  const blocks = captures(read("docs/kubernetes.md"), /^```yaml\n([^]*?)^```$/gm);
  const [values] = await parseYaml(blocks.join("\n"));
  const { deployment, find } = await render("sqlite", values);
  assert.equal(deployment.replicas, 3);
  for (const kind of ["Ingress", "ServiceMonitor", "PrometheusRule"]) assert.ok(find(kind), kind);
});

test("bad values are refused, with a message that names the mistake", async () => {
  const webhooks = { backend: { secret: "whsec_x" } };
  const mistakes = [
    [{ replicas: 2 }, /'replicas' not allowed/],
    [{ ingress: { enable: true } }, /'enable' not allowed/],
    [{ securityContext: { readOnlyRootFileSystem: false } }, /readOnlyRootFileSystem/],
    [{ settings: { send: { timout: "5s" } } }, /'timout' not allowed/],
    [{ settings: { apps: { shop: { retention: "1d" } } } }, /'retention' not allowed/],
    [{ settings: { send: { timeout: 30 } } }, /send\/timeout/],
    [{ settings: { listen: "0.0.0.0:80" } }, /'listen' not allowed/],
    [{ store: { type: "mysql" } }, /store\/type/],
    [{ image: { repository: "" } }, /image\.repository is required/],
    [{ ingress: { enabled: true } }, /ingress\.host is required/],
    [{ replicaCount: 2 }, /SQLite allows only one node/],
    [{ store: { urlSecret: { name: "database" } } }, /not used with SQLite/],
    [{ store: { type: "postgres" } }, /postgres needs a Secret with its URL/],
    [{ store: { type: "mongodb", urlSecret: { name: "database" } } }, /needs an API key/],
    [{ settings: { store: "postgres://127.0.0.1/shop" } }, /set store\.type/],
    [{ settings: { api_key: "key" } }, /is a secret.* FANFARE_API_KEY/],
    [{ settings: { fcm: { credentials: '{"private_key": "x"}' } } }, /is a secret.* FANFARE_FCM__CREDENTIALS/],
    [{ settings: { apps: { shop: { webhooks } } } }, /is a secret.* FANFARE_APPS__SHOP__WEBHOOKS__BACKEND__SECRET/],
    [{ settings: { api_key_file: "/etc/fanfare/secrets/api-keys" } }, /set existingSecret\.files/],
    [{ terminationGracePeriodSeconds: 20 }, /must be over 20/],
    [{ extraEnv: [{ name: "FANFARE_SEND__TIMEOUT", value: "1m" }] }, /use settings\.send\.timeout/],
    [{ podLabels: { "app.kubernetes.io/name": "other" } }, /podLabels must not set/],
  ];
  for (const [values, message] of mistakes) {
    await assert.rejects(template("sqlite", values), { stderr: message }, JSON.stringify(values));
  }
});
