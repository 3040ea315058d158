"""Secrets as people leave them in files, to measure the filter by.

These were written without regard to the filter's patterns. Do not drop one because it is missed.
The values are random, so that none looks like a leak to a scanner that reads this file.
"""

import base64
import random
import re
import string

_ALNUM = string.ascii_letters + string.digits
_ALPHABETS = {
    "any": _ALNUM,
    "hex": "0123456789abcdef",
    "low": string.ascii_lowercase + string.digits,
    "up": string.ascii_uppercase + "234567",
    "num": string.digits,
    "b64": _ALNUM + "+/",
    "url": _ALNUM + "-_",
    "sym": _ALNUM + "!#%^*-_+",
}
_CHOSEN_BY_PEOPLE = (
    "hunter2", "S3cr3tpass", "Tr0ub4dor!", "letmein99", "Winter2026!", "qwerty123", "Adm1n#2025",
    "swordfish", "bluemonkey42", "P4ssw0rd!",
)  # fmt: skip

# «…» is the secret. In it, <any20> is twenty random characters, and <own> a person's password.
PLANTED = {
    "a.py": [
        'DB_PASS = "«<any20>»"',
        'password = "«<own>»"',
        'SECRET_KEY = b"«<any32>»"',
        "SECRET_KEY = 'django-insecure-«<sym50>»'",
        'ENCRYPTION_KEY = "«<b6443>»="',
        'os.environ["API_KEY"] = "«<any20>»"',
        'key = os.getenv("SECRET_KEY", "«<any20>»")',
        'os.environ.setdefault("SMTP_PASSWORD", "«<own>»")',
        'token = os.environ.get("BOT_TOKEN") or "«<any32>»"',
        'CLIENT_SECRET = (\n    "«<any40>»"\n)',
        'API_TOKEN = \\\n    "«<hex40>»"',
        'app.config["JWT_SECRET"] = "«<own>»"',
        'app.secret_key = "«<hex24>»"',
        'api_key: str = "«<any32>»"',
        'db = connect(host="db", user="app", passwd="«<own>»")',
        'requests.get(url, auth=("admin", "«<own>»"))',
        'auth = HTTPBasicAuth("deploy", "«<any16>»")',
        'smtp.login("me@corp.com", "«<low16>»")',
        'headers = {"Authorization": "Bearer «<any40>»"}',
        'headers = {"X-Api-Key": "«<hex32>»"}',
        'DATABASES = {"default": {"USER": "app", "PASSWORD": "«<own>»"}}',
        'client = OpenAI(api_key="sk-proj-«<url74>»")',
        'client = Anthropic(api_key="sk-ant-api03-«<url93>»AA")',
        'login("hf_«<any34>»")',
        'gh = Github("ghp_«<any36>»")',
        'bot = Bot("<num10>:AA«<url33>»")',
        'engine = create_engine("postgresql://app:«<any16>»@db:5432/app")',
        'BROKER = "redis://:«<any20>»@cache:6379/0"',
        'MONGO = "mongodb+srv://root:«<own>»@cluster0.mongodb.net/db"',
        'HOOK = "https://hooks.slack.com/services/T<up8>/B<up8>/«<any24>»"',
        'sentry_sdk.init(dsn="https://«<hex32>»@o12345.ingest.sentry.io/67")',
        'URL = "https://api.weather.com/v1/now?city=Oslo&apikey=«<hex32>»"',
        'session = Session("AKIA«<up16>»", region_name="eu-west-1")',
        'aws_secret_access_key = "«<b6440>»"',
        'ROLE = "ASIA«<up16>»"',
        'cipher = Fernet(b"«<url43>»=")',
        'signed = jwt.encode(claims, "«<any32>»", algorithm="HS256")',
        'if entered == "«<own>»":\n    unlock()',
        "# the staging password is «<own>»",
        'KEY = """-----BEGIN RSA PRIVATE KEY-----\n<b6464>\n«<b6464>»\n<b6420>==\n'
        '-----END RSA PRIVATE KEY-----"""',
        'KEY = """-----BEGIN PGP PRIVATE KEY BLOCK-----\n\n«<b6464>»\n<b6464>\n=<b644>\n'
        '-----END PGP PRIVATE KEY BLOCK-----"""',
        'dsn = "host=db user=app password=«<own>» dbname=app"',
    ],
    "a.js": [
        'const apiKey = "«<any32>»";',
        "const stripe = require('stripe')('sk_live_«<any24>»');",
        "const secret = process.env.SESSION_SECRET || '«<any24>»';",
        "app.use(session({ secret: '«<own>»', resave: false }));",
        "const pool = mysql.createPool({ user: 'root', password: '«<own>»' });",
        "const transport = { auth: { user: 'me', pass: '«<low16>»' } };",
        "sgMail.setApiKey('SG.<url22>.«<url43>»');",
        "client.login('M<any23>.<url6>.«<url38>»');",
        "const web = new WebClient('xoxb-<num12>-<num13>-«<any24>»');",
        "const maps = loadMaps('AIza«<url35>»');",
        "axios.defaults.headers.common.Authorization = `Basic «<b6431>»=`;",
        "const session = '<jwt>«<url43>»';",
        "const mac = crypto.createHmac('sha256', '«<any32>»');",
        "const twilio = new Twilio('AC<hex32>', '«<hex32>»');",
        "fetch('https://discord.com/api/webhooks/<num18>/«<url68>»');",
        "mapboxgl.accessToken =\n  '«<any48>»';",
    ],
    "a.ts": [
        "export const CLIENT_SECRET: string = '«<url32>»';",
        "class A { private readonly authToken = '«<hex32>»'; }",
        "const key: string | undefined = env.SIGNING_KEY ?? '«<any32>»';",
        "const google = { clientSecret: 'GOCSPX-«<url28>»' };",
    ],
    "A.java": [
        'class A { private static final String PASSWORD = "«<own>»"; }',
        'class A { void f() { source.setPassword("«<own>»"); } }',
        'class A { void f() { props.put("mail.smtp.password", "«<any16>»"); } }',
        'class A { Object c = DriverManager.getConnection(url, "root", "«<own>»"); }',
        'class A { String u = "jdbc:mysql://db/app?user=root&password=«<any20>»&ssl=true"; }',
        'class A { String u = "jdbc:sqlserver://db;user=sa;password=«<own>»;"; }',
        'class A { String u = "jdbc:oracle:thin:scott/«<own>»@db:1521:app"; }',
        'class A { Object c = new BasicAWSCredentials(id, "«<b6440>»"); }',
        'class A { char[] storePass = "«<own>»".toCharArray(); }',
        'class A { Object k = new SecretKeySpec("«<any16>»".getBytes(), "AES"); }',
        'class A { @Value("${jwt.secret:«<any32>»}") String secret; }',
        'class A { static final String APP_SECRET =\n      "«<hex32>»"; }',
        'class A { void f() { request.addHeader("Authorization", "token «<hex40>»"); } }',
    ],
    "a.go": [
        'package a\nvar apiKey string = "«<any20>»"',
        'package a\nvar jwtKey = []byte("«<any32>»")',
        'package a\nfunc f() { dbPassword := "«<own>»" }',
        'package a\nvar o = redis.Options{Addr: "db:6379", Password: "«<any20>»"}',
        'package a\nfunc f() { sql.Open("mysql", "root:«<own>»@tcp(db:3306)/app") }',
        'package a\nfunc f() { req.SetBasicAuth("ci", "«<any20>»") }',
        "package a\nconst accessToken = `glpat-«<url20>»`",
    ],
    "a.rs": [
        'const API_KEY: &str = "«<any20>»";',
        'static SECRET: &\'static [u8] = b"«<any32>»";',
        'fn f() { let password = String::from("«<own>»"); }',
    ],
    "a.c": [
        '#define WIFI_PASSWORD "«<own>»"',
        'const char *mqtt_pass = "«<any16>»";',
        'static char auth_token[] = "«<any32>»";',
    ],
    "a.cs": [
        'class A { string c = "DefaultEndpointsProtocol=https;AccountName=x;AccountKey=«<b6486>»==;"; }',
        'class A { string c = "Server=db;Database=app;User Id=sa;Pwd=«<own>»;"; }',
        'class A { string c = "Endpoint=sb://x.servicebus.windows.net/;SharedAccessKey=«<b6443>»="; }',
        'class A { string u = "https://x.blob.core.windows.net/c?sv=2024-01-01&sig=«<any43>»%3D"; }',
        'class A { object c = new NetworkCredential("me", "«<own>»"); }',
    ],
    "a.php": [
        "define('DB_PASSWORD', '«<any20>»');",
        "$config = ['secret_key' => '«<any32>»'];",
        "$db = mysqli_connect('db', 'root', '«<own>»', 'app');",
        "$mail->Password = '«<own>»';",
    ],
    "a.rb": [
        "config.secret_key_base = '«<hex64>»'",
        "client = Client.new(:api_key => '«<any32>»')",
        "ENV.fetch('DB_PASSWORD', '«<own>»')",
    ],
    "a.kt": ['val storePassword = "«<own>»"', 'const val API_KEY: String = "«<any32>»"'],
    "a.swift": ['let clientSecret = "«<any32>»"'],
    "a.sh": [
        "export GITHUB_TOKEN=github_pat_<any22>_«<any59>»",
        "export DB_PASSWORD=«<own>»",
        "PGPASSWORD='«<own>»' psql -h db",
        "mysql -u root --password=«<own>» app",
        "curl -u admin:«<own>» https://ci.example.com",
        'curl -H "Authorization: Bearer «<any40>»" "$URL"',
        "twine upload -u __token__ -p pypi-AgEIcHlwaS5vcmc«<url70>» dist/*",
        "echo '//registry.npmjs.org/:_authToken=npm_«<any36>»' > .npmrc",
        "docker login -u me -p dckr_pat_«<url27>»",
        "git clone https://oauth2:«<any20>»@git.example.com/a/b.git",
        "sshpass -p '«<own>»' ssh root@db",
    ],
    "a.sql": [
        "CREATE USER app IDENTIFIED BY '«<own>»';",
        "ALTER ROLE app WITH PASSWORD '«<any20>»';",
    ],
    "a.yaml": [
        "environment:\n  POSTGRES_PASSWORD: «<own>»",
        "environment:\n  - MYSQL_ROOT_PASSWORD=«<own>»",
        "spring:\n  datasource:\n    password: «<own>»",
        "env:\n  - name: API_TOKEN\n    value: «<any32>»",
        'client-secret: "«<url32>»"',
    ],
    "a.json": [
        '{"private_key": "-----BEGIN PRIVATE KEY-----\\n«<b6464>»\\n<b6464>\\n'
        '-----END PRIVATE KEY-----\\n"}',
        '{"refresh_token": "1//«<url60>»"}',
        '{"auths": {"registry": {"auth": "«<b6439>»="}}}',
    ],
    "a.properties": ["db.password=«<own>»", "aliyun.accessKeySecret = «<any30>»"],
    "a.toml": ['[registry]\ntoken = "«<any32>»"'],
    "a.xml": [
        "<server><password>«<own>»</password></server>",
        '<property name="password" value="«<own>»"/>',
        '<add key="ApiKey" value="«<hex32>»"/>',
    ],
    "a.tf": ['provider "do" {\n  token = "dop_v1_«<hex64>»"\n}'],
    "Dockerfile": ["ENV API_SECRET «<any24>»"],
}


def planted(seed):
    """Each as a file's name, its text, and the secret in it."""
    chance = random.Random(seed)

    def fill(slot):
        kind, length = slot[1], slot[2]
        if kind == "own":
            return chance.choice(_CHOSEN_BY_PEOPLE)
        if kind == "jwt":
            parts = (b'{"alg":"HS256","typ":"JWT"}', b'{"sub":"%d"}' % chance.getrandbits(40))
            return "".join(f"{base64.urlsafe_b64encode(p).decode().rstrip('=')}." for p in parts)
        return "".join(chance.choices(_ALPHABETS[kind], k=int(length)))

    for name, templates in PLANTED.items():
        for template in templates:
            text = re.sub(rf"<(own|jwt|{'|'.join(_ALPHABETS)})(\d*)>", fill, template)
            yield name, f"{re.sub('[«»]', '', text)}\n", re.search("«(.*)»", text)[1]
