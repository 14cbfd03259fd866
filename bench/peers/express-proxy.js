import { Agent } from 'node:http';
import express from 'express';
import { createProxyMiddleware } from 'http-proxy-middleware';

const proxy = createProxyMiddleware({ target: process.env.APP, xfwd: true, agent: new Agent({ keepAlive: true }) });
express().use(proxy).listen(process.env.PORT, '127.0.0.1');
