// Drives the console in Chromium for console_test.go, and saves a screenshot of each page, light and dark.
// Usage: node browse.js CHROMIUM FOLDER TOKEN BUSY_URL EMPTY_URL

import assert from "node:assert/strict";
import { chromium } from "playwright-core";

const [executablePath, folder, token = "", busy = "", empty = ""] = process.argv.slice(2);
const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic", "--disable-background-networking"] });
const page = await browser.newPage({ viewport: { width: 1280, height: 800 } });
page.setDefaultTimeout(80_000);

/** @type {string[]} */
const faults = [];
page.on("pageerror", (error) => faults.push(error.message));
page.on("dialog", (dialog) => faults.push(`a dialog opened: ${dialog.message()}`));
page.on("console", (message) => message.type() === "error" && !message.text().startsWith("Failed to load") && faults.push(message.text()));
page.on("request", (request) => [busy, empty].includes(new URL(request.url()).origin) || faults.push(`it fetched ${request.url()}`));

/** @param {string | RegExp} text */
const sees = (text) => page.getByText(text).first().waitFor();

/** @param {string} name */
const click = (name) => page.getByRole("link", { name, exact: true }).or(page.getByRole("button", { name, exact: true })).first().click();

/** @param {string} name */
async function shoot(name) {
  assert.equal(await page.locator("main img, main script, main b").count(), 0, `${name}: a name became markup`);
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${name} is wider than the window`);
  for (const colorScheme of /** @type {const} */ (["light", "dark"])) {
    await page.emulateMedia({ colorScheme });
    await page.screenshot({ path: `${folder}/${name}-${colorScheme}.png`, fullPage: true });
  }
}

/** @param {string} text */
async function enterToken(text) {
  await page.getByLabel("http.token").fill(text);
  await click("Open the console");
}

await page.goto(empty);
await enterToken("wrong");
await sees("That token was refused.");
await shoot("token");
await enterToken(token);
await sees("No pipelines");
await shoot("empty");
await click("Topics");
await sees("The cluster has no topics");
await shoot("empty-topics");

await page.goto(busy);
await enterToken(token);
await sees("How much would I lose right now?");
await page.locator("#pipeline-standby").getByText("5,003 partitions").waitFor();
await page.locator("#pipeline-standby").getByText("within the objective of 5 min").waitFor();
await page.locator("#pipeline-offsite.bad").getByText("no recovery point yet").waitFor();
await sees("<img src=x onerror=alert(1)>");
await sees(/drill passed/);
await shoot("overview");

await click("nightly");
await sees("orders/0 offsets 20 to 24");
await click("Pause");
await sees("paused");
await click("Resume");
await click("Run now");
await page.locator("#snapshots tbody tr").nth(2).waitFor();
await shoot("backup");
await click("Pipelines");
await click("standby");
await page.locator(".chart .line").first().waitFor({ state: "attached" });
await shoot("mirror");

await click("Topics");
await click("prod");
await sees("51 topics, 5,003 partitions");
await shoot("topics");
await page.getByLabel("Filter by name").pressSequentially("wide-4");
await page.locator("#topics tbody tr").nth(11).waitFor({ state: "detached" });
await click("wide-49");
await click("Next");
await sees("51 to 100 of 100");
await click("Topics");
await click("orders");
await sees("retention.ms");
await shoot("topic");

await click("Groups");
const hostile = "<b>../a?b#c%</b>\\u001b[2J\\u202e";
await sees(hostile);
await shoot("groups");
await click(hostile);
await page.getByRole("heading", { name: hostile }).waitFor();
await page.locator("#commits").getByText("orders").waitFor();
await shoot("group");

await page.setViewportSize({ width: 390, height: 800 });
await click("Pipelines");
await sees("How much would I lose right now?");
await shoot("phone");
await page.route("**/api/**", (route) => route.abort());
await sees("The daemon does not answer.");
assert.equal(await page.locator(".card").count(), 0, "old figures are still on show");

await browser.close();
assert.deepEqual(faults, []);
