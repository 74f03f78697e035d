// Opens a finding's link in Jaeger's UI and takes a picture. Then it unfolds
// every span, and prints the page's text.
// Usage: node open.cjs CHROMIUM LINK PICTURE
const { chromium } = require('playwright-core');

async function main() {
  const [executablePath, link, path] = process.argv.slice(2);
  const browser = await chromium.launch({ executablePath });
  try {
    const page = await browser.newPage({ viewport: { width: 1200, height: 760 } });
    page.on('pageerror', (error) => { throw error; });
    await page.goto(link);
    await page.locator('.detail-row').waitFor();
    await page.screenshot({ path });

    // The UI draws only the rows that are in view.
    await page.setViewportSize({ width: 1200, height: 6000 });
    await page.reload();
    await page.locator('.detail-row').waitFor();
    const folded = page.locator('.span-name:not(.is-detail-expanded)');
    while (await folded.count() > 0) await folded.first().click();
    console.log(await page.locator('body').innerText());
  } finally {
    await browser.close();
  }
}

main();
