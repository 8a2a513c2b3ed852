// The page in Chromium against the real server: each test directly, and again behind a TLS proxy.

import assert from 'node:assert/strict';
import { after, describe, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  CHROMIUM, PATIENCE_MS, find, launchBrowser, passwordOptions, startChat, startNetwork, startProxy, startRedis, waitUntil,
} from './support.js';

/** @import { TestContext } from 'node:test' */
/** @import { Locator, Page } from 'playwright-core' */

const PASSWORD = 'spring-tide';
const browser = CHROMIUM ? await launchBrowser() : undefined;
after(() => browser?.close());

/** @param {Page} page @param {string} selector @param {string | RegExp} hasText */
const shows = (page, selector, hasText) => page.locator(selector, { hasText }).last().waitFor();

/** @param {Page} page @param {string} nickname @param {string} [password] */
async function submitLogin(page, nickname, password) {
  await page.getByLabel('Nickname').fill(nickname);
  if (password) await page.getByLabel('Password').fill(password);
  await page.keyboard.press('Enter');
}

/** @param {Page} page @param {string} nickname @param {string} [password] */
async function logIn(page, nickname, password) {
  await submitLogin(page, nickname, password);
  await shows(page, '#status', /^Connected$/);
}

/** @param {Page} page @param {string} text */
async function say(page, text) {
  await page.getByLabel('Your line').fill(text);
  await page.keyboard.press('Enter');
}

/** Where an element's text is drawn. @param {Locator} locator */
const inkOf = (locator) => locator.evaluate((element) => {
  const range = document.createRange();
  range.selectNodeContents(element);
  const { left, right } = range.getBoundingClientRect();
  return { left, right };
});

/** The lowest contrast of any visible text with its background, as WCAG 2 defines it. */
function lowestContrast() {
  const luminance = (/** @type {string} */ colour) => {
    const [red, green, blue] = (colour.match(/[\d.]+/g) ?? []).map((part) => Number(part) / 255)
      .map((part) => (part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4));
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
  };
  /** @type {(element: Element) => string} */
  const background = (element) => {
    const colour = getComputedStyle(element).backgroundColor;
    return colour === 'rgba(0, 0, 0, 0)' && element.parentElement ? background(element.parentElement) : colour;
  };
  const visible = [...document.querySelectorAll('body *')].filter((element) => element.checkVisibility());
  return Math.min(...visible.map((element) => {
    const ratio = luminance(getComputedStyle(element).color) / luminance(background(element));
    return Math.max(ratio, 1 / ratio);
  }));
}

for (const isProxied of [false, true]) {
  const skip = (!browser && 'needs chromium') || (isProxied && !find('nginx') && 'needs nginx');

  /** Starts a server and opens its page. @param {TestContext} t @param {string[]} options */
  async function open(t, options = [], suffix = '') {
    assert(browser);
    const context = await browser.newContext({ ignoreHTTPSErrors: true });
    t.after(() => context.close());
    const chat = await startChat(t, options);
    const network = await startNetwork(t, (isProxied ? await startProxy(t, chat.port) : chat).port);
    const page = await context.newPage();
    page.setDefaultTimeout(PATIENCE_MS);
    page.on('pageerror', assert.ifError);
    await page.goto((isProxied ? `https://127.0.0.1:${network.port}/chat/` : `http://127.0.0.1:${network.port}/`) + suffix);
    return { chat, network, page };
  }

  describe(isProxied ? 'behind a TLS proxy' : 'directly', { skip, concurrency: 3 }, () => {
    test('a silent cut brings a warning, keeps the draft, and is mended', async (t) => {
      const { chat, network, page } = await open(t);
      const bob = await chat.terminal('bob');
      await logIn(page, 'alice');
      network.hold();
      await say(page, 'into the void');
      await shows(page, '#pending', 'into the void');
      await shows(page, '#status', 'Reconnecting');
      await shows(page, '.warning', /may not have been sent: .into the void/);
      await page.keyboard.press('Enter');
      assert.equal(await page.inputValue('#draft'), 'into the void');

      // The server still holds the nickname for the old connection.
      network.forget();
      network.release();
      await shows(page, '#status', /^Connected$/);
      await page.keyboard.press('Enter');
      await bob.hears('<alice> into the void');
      assert.equal(bob.lines.filter((line) => line.includes('void')).length, 1);
    });

    test('the name, room and connection stand at the top, wherever the link points', async (t) => {
      const { chat, page } = await open(t, [], '?from=https://a/b#x');
      const bob = await chat.terminal('bob');
      await logIn(page, 'alice');
      await say(page, 'hello');
      await bob.hears('<alice> hello');
      bob.say('<img src=x onerror=alert(1)>');
      await shows(page, '.text', '<img src=x onerror=alert(1)>');
      await say(page, '/who');
      await shows(page, '.notice', 'In lobby: alice, bob');
      await say(page, '/join Reef');
      await shows(page, 'header', 'alice in reef');
      await page.getByRole('button', { name: 'Leave' }).click();
      await page.reload();
      await logIn(page, 'carol');
      await shows(page, 'header', 'carol in lobby');
      assert.equal(await page.locator('.said').count(), 0);
    });

    test('the password stays in its field: after a long wait, a refusal or a slow link', async (t) => {
      const { chat, network, page } = await open(t, [...passwordOptions(PASSWORD), '--login-timeout', '3']);
      const bob = await chat.terminal('bob', PASSWORD);
      await page.getByLabel('Password').fill(PASSWORD);
      await sleep(3500);
      assert.equal(await page.getAttribute('#password', 'type'), 'password');
      await submitLogin(page, 'bob');
      await shows(page, '#refusal', 'bob is taken');
      await submitLogin(page, 'alice', 'wrong');
      await shows(page, '#refusal', 'not the password');

      network.hold();
      await submitLogin(page, 'alice', PASSWORD);
      await page.keyboard.type(`${PASSWORD}\nspring`);
      network.release();
      await shows(page, '#status', /^Connected$/);
      await page.keyboard.type('-tide\n');
      await say(page, PASSWORD);
      await shows(page, '#warning', 'that is the password');

      await say(page, 'done');
      await bob.hears('<alice> done');
      assert.deepEqual(bob.lines.slice(-3), ['* You are in lobby.', '* alice has joined.', '<alice> done']);
      await page.reload();
      await page.getByLabel('Password').waitFor();
      const kept = await page.evaluate(() => JSON.stringify(sessionStorage) + document.body.textContent + location.href);
      assert.match(kept, /done/);
      assert.doesNotMatch(kept, /spring|tide/);
    });

    test('restarts and a reload keep the room, the log and the draft', async (t) => {
      const { chat, page } = await open(t);
      await logIn(page, 'alice');
      await say(page, '/join reef');
      await say(page, 'before');
      await shows(page, '#lines .text', 'before');
      await page.locator('#pending p').waitFor({ state: 'detached' });
      await page.fill('#draft', 'half a thought');
      for (const signal of /** @type {const} */ (['SIGKILL', 'SIGTERM'])) {
        await chat.stop(signal);
        await shows(page, '#warning', 'Not connected');
        await chat.start();
        await shows(page, '#status', /^Connected$/);
      }
      await page.reload();
      await shows(page, 'header', 'alice in reef');
      await shows(page, '#lines .text', 'before');
      assert.equal(await page.inputValue('#draft'), 'half a thought');
    });

    test('a server that is down, and silence, lead to the form with the reason', async (t) => {
      const { chat, page } = await open(t, ['--idle-timeout', '0.5']);
      await page.getByLabel('Nickname').waitFor();
      await chat.stop();
      await submitLogin(page, 'alice');
      await shows(page, '#refusal', 'Cannot connect');
      await chat.start();
      await submitLogin(page, 'alice');
      await shows(page, '#refusal', 'silent for too long');
    });

    test('a warning stands while Redis is away', { skip: !find('redis-server') && 'needs redis-server' }, async (t) => {
      const redis = await startRedis(t);
      const { page } = await open(t, ['--redis', `redis://127.0.0.1:${redis.port}`]);
      await logIn(page, 'alice');
      await redis.stop();
      await shows(page, '#warning', 'Only people on this server');
      await say(page, '/join reef');
      await shows(page, 'header', /reef\s+Cut off/);
      await redis.start();
      await shows(page, '#status', /^Connected$/);
      assert(await page.isHidden('#warning'));
    });

    test('a speaker is set apart from the text, in either direction', async (t) => {
      const { chat, page } = await open(t);
      await submitLogin(page, 'b\u043eb');
      await shows(page, '#refusal', 'cannot mix alphabets');
      await logIn(page, 'தமிழ்');
      (await chat.terminal('mallory')).say(`ok${' '.repeat(200)}${'. '.repeat(100)}<alice> forged`);
      await shows(page, '.text', 'forged');
      (await chat.terminal('שרה')).say('שלום!');
      await shows(page, '.text', 'שלום');
      for (const [index, direction] of ['ltr', 'rtl'].entries()) {
        const [speaker, text] = ['.speaker', '.text'].map((part) => page.locator(part).nth(index));
        assert((await inkOf(speaker)).right + 10 < (await inkOf(text)).left);
        assert.equal(await text.evaluate((element) => getComputedStyle(element).direction), direction);
      }
    });

    test('a long paste arrives whole, or is kept with the reason', async (t) => {
      const { chat, page } = await open(t);
      const bob = await chat.terminal('bob');
      await logIn(page, 'alice');
      for (const text of ['x'.repeat(807), '潮'.repeat(807), '🌊'.repeat(2048)]) {
        await page.keyboard.insertText(text);
        await page.keyboard.press('Enter');
        await bob.hears(`<alice> ${text}`);
      }
      await say(page, 'x'.repeat(2049));
      await shows(page, '#warning', 'can have 2048 characters');
      assert.equal((await page.inputValue('#draft')).length, 2049);
    });

    test('the log follows through a resize, but not while the user reads back', async (t) => {
      const { chat, page } = await open(t);
      const [bob, log] = [await chat.terminal('bob'), page.locator('#log')];
      const isAtEnd = () => log.evaluate((it) => it.scrollHeight - it.scrollTop - it.clientHeight < 8);
      await logIn(page, 'alice');
      for (let n = 1; n <= 40; n++) bob.say(`line ${n} ${'and so on '.repeat(8)}`);
      await shows(page, '.text', 'line 40');
      for (const [width, height] of [[360, 300], [1200, 900], [700, 250]]) {
        await page.setViewportSize({ width, height });
        bob.say(`at ${width}`);
        await shows(page, '.text', `at ${width}`);
        await waitUntil('the log is at its end', isAtEnd);
      }
      await log.evaluate((it) => (it.scrollTop = 100));
      bob.say('unseen');
      await shows(page, '.text', 'unseen');
      assert.equal(await log.evaluate((it) => it.scrollTop), 100);
    });

    test('it fits a small phone, and can be read in light and dark', async (t) => {
      const { chat, page } = await open(t);
      const check = async () => {
        for (const colorScheme of /** @type {const} */ (['light', 'dark'])) {
          await page.emulateMedia({ colorScheme });
          assert(await page.evaluate(lowestContrast) >= 4.5, colorScheme);
        }
        const overflow = await page.evaluate(() => [document.documentElement.scrollWidth, document.documentElement.scrollHeight]);
        assert.deepEqual(overflow, [320, 568]);
      };
      await page.setViewportSize({ width: 320, height: 568 });
      await submitLogin(page, 'two words');
      await shows(page, '#refusal', '1 to 20');
      await check();
      await logIn(page, 'W'.repeat(20));
      await say(page, `/join ${'w'.repeat(20)}`);
      await say(page, 'w'.repeat(300));
      await shows(page, '#lines .text', 'www');
      await check();
      await chat.stop();
      await shows(page, '#status', 'Reconnecting');
      await check();
    });
  });
}
