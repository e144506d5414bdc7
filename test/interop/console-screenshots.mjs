// Photographs every page of the console, light and dark, into site.folder.

// The overview's charts need this many readings to fill.
const fullCharts = 30;

export async function screenshots(page, site, signIn) {
  async function shoot(name) {
    await page.locator(".loading:visible").waitFor({ state: "detached" });
    for (const colorScheme of ["light", "dark"]) {
      await page.emulateMedia({ colorScheme });
      await page.screenshot({ path: `${site.folder}/${name}-${colorScheme}.png` });
    }
  }
  async function follow(link) {
    await link.click();
    await page.evaluate(() => new Promise(requestAnimationFrame));
  }

  await page.setViewportSize({ width: 1280, height: 720 });
  await shoot("sign-in");
  await signIn();
  for (let i = 0; i < (site.busy ? fullCharts : 2); i++) await page.waitForResponse(/overview/);
  await shoot("overview");

  for (const name of ["refusals", "sessions", "tokens", "upstreams", "ring"]) {
    await follow(page.locator(`aside a[href="#/${name}"]`));
    await shoot(name);
    const first = page.locator("tbody a, summary").first();
    if ((await first.count()) === 0) continue;
    await follow(first);
    await shoot(`${name}-one`);
  }

  await follow(page.getByRole("link", { name: "Tokens" }));
  await page.getByRole("button", { name: "Create token" }).click();
  await shoot("tokens-create");
  await page.keyboard.press("Escape");
  await page.setViewportSize({ width: 400, height: 720 });
  await shoot("tokens-narrow");
}
