// Usage: node query-firefox.js PROGRAM URL FRAGMENT SELECTOR [FRAGMENT SELECTOR]...
// Prints, as JSON, the page's errors and the texts that each selector matches in its view.
// Playwright drives only its own build of Firefox, while Puppeteer drives the system's.

import process from "node:process";
import { launch } from "puppeteer-core";

const [executablePath, url, ...queries] = process.argv.slice(2);
const browser = await launch({ browser: "firefox", executablePath, timeout: 120_000 });
try {
  const [errors, texts] = [[], []];
  const page = await browser.newPage();
  page.on("pageerror", (error) => errors.push(String(error)));
  await page.goto(url, { timeout: 120_000 });
  for (let index = 0; index < queries.length; index += 2) {
    texts.push(await page.evaluate(queryView, queries[index], queries[index + 1]));
  }
  console.log(JSON.stringify({ errors, texts }));
} finally {
  await browser.close();
}

async function queryView(fragment, selector) {
  await new Promise((resolve) => {
    addEventListener("hashchange", resolve, { once: true });
    location.hash = fragment;
  });
  return [...document.querySelectorAll(selector)].map((element) => element.textContent);
}
