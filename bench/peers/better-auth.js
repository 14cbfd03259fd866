// better-auth's phone plug-in, with codes and rate limits in Redis.
import { createServer } from 'node:http';
import { betterAuth } from 'better-auth';
import { toNodeHandler } from 'better-auth/node';
import { phoneNumber } from 'better-auth/plugins';
import { Redis } from 'ioredis';
import { request } from 'undici';

const { PORT, PROVIDER, REDIS } = process.env;
const redis = new Redis(REDIS);

async function sendOTP({ phoneNumber: to, code }) {
  const body = JSON.stringify({ to, code, message: `Your code is ${code}` });
  await (
    await request(PROVIDER, { method: 'POST', headers: { 'content-type': 'application/json' }, body })
  ).body.dump();
}

const auth = betterAuth({
  baseURL: `http://127.0.0.1:${PORT}`,
  secret: 'a-secret-for-the-benchmark-0123456789-qzxwkj',
  secondaryStorage: {
    get: (key) => redis.get(key),
    getAndDelete: (key) => redis.getdel(key),
    increment: async (key, ttl) => (await redis.multi().incr(key).expire(key, ttl, 'NX').exec())[0][1],
    set: (key, value, ttl) => (ttl ? redis.set(key, value, 'EX', ttl) : redis.set(key, value)),
    delete: (key) => redis.del(key),
  },
  rateLimit: { enabled: true, storage: 'secondary-storage' },
  plugins: [phoneNumber({ sendOTP })],
});

createServer(toNodeHandler(auth)).listen(PORT, '127.0.0.1');
