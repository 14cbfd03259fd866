import { defineProvider, httpUrl, text } from 'otp-sidecar';

/** A company's own SMS service. */
export const inHouseSms = defineProvider({
  type: 'in-house',
  channels: ['sms'],
  settings: { url: httpUrl, department: text },
  create: ({ url, department, timeout }) => ({
    async send({ to, text }) {
      const body = new URLSearchParams({ department, to, text });
      const reply = await fetch(url, { method: 'POST', body, signal: AbortSignal.timeout(timeout) });
      await reply.body?.cancel();
      if (reply.ok) return { outcome: 'sent' };
      return { outcome: reply.status === 429 ? 'retry' : 'unknown', error: String(reply.status) };
    },
  }),
});
