// Turnstile, hCaptcha and reCAPTCHA, whose widgets share one interface.
document.currentScript.solve = async ({ api, scriptUrl, siteKey, action, invisible }, { load, slot, signal }) => {
  // The app may have loaded the same vendor, but a reCAPTCHA v3 script is bound to one key.
  if (invisible || !window[api]?.render) {
    const callback = `otpCheckLoaded${Math.random().toString(36).slice(2)}`;
    const url = new URL(scriptUrl);
    url.searchParams.set('render', invisible ? siteKey : 'explicit');
    if (!invisible) url.searchParams.set('onload', callback);
    // Otherwise hCaptcha takes the name `grecaptcha` too, from the app's own reCAPTCHA.
    if (api === 'hcaptcha') url.searchParams.set('recaptchacompat', 'off');
    await new Promise((resolve, reject) => {
      window[callback] = resolve;
      load(url.href)
        .then(() => invisible && window[api].ready(resolve))
        .catch(reject);
    });
    delete window[callback];
  }
  signal.throwIfAborted();
  const widget = window[api];
  if (invisible) return widget.execute(siteKey, { action: action ?? 'send_code' });

  return new Promise((resolve, reject) => {
    const options = { sitekey: siteKey, callback: resolve, 'error-callback': reject };
    const id = widget.render(slot(), action ? { ...options, action } : options);
    signal.addEventListener('abort', () => widget.remove?.(id));
  });
};
