import proxy from '@fastify/http-proxy';
import Fastify from 'fastify';

await Fastify().register(proxy, { upstream: process.env.APP }).listen({ port: process.env.PORT, host: '127.0.0.1' });
