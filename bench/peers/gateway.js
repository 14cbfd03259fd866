// An Express gateway with the plug-in. The argument is the config file.
import { readFileSync } from 'node:fs';
import { Agent } from 'node:http';
import express from 'express';
import { createProxyMiddleware } from 'http-proxy-middleware';
import { createOtpPlugin } from 'otp-sidecar';
import { parse } from 'yaml';

const config = process.argv[2];
const { listen, upstream } = parse(readFileSync(config, 'utf8'));
const { middleware } = await createOtpPlugin({ config });
const proxy = createProxyMiddleware({ target: upstream, xfwd: true, agent: new Agent({ keepAlive: true }) });
express().use(middleware, proxy).listen(listen.split(':')[1], '127.0.0.1');
